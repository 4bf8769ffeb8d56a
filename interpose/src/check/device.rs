//! All that the host's checks know of CUDA, which lies in a layer above.

#![forbid(unsafe_code)]

use std::sync::OnceLock;

use cutrace_format::StackId;
use cutrace_format::finding::Object;
use cutrace_format::fit::Bounds;

/// The defaults are the answers of a process without a device.
pub trait DeviceBlocks: Sync {
    /// The block that a host access or a `free` at the address is aimed at.
    fn object_at(&self, _address: usize) -> Option<(Object, Bounds)> {
        None
    }

    /// The same block's bounds alone, which is all that a sound access needs.
    fn bounds_at(&self, _address: usize) -> Option<Bounds> {
        None
    }

    /// A host call that overruns the block with this start was reported, so its zones need not be.
    fn excuse_damage(&self, _start: u64) {}

    /// The blocks that count as lost if the host has no pointer to them.
    fn live(&self) -> Vec<(Object, StackId)> {
        Vec::new()
    }

    fn is_driver_code(&self, _address: usize) -> bool {
        false
    }
}

struct NoDevice;

impl DeviceBlocks for NoDevice {}

static OFFERED: OnceLock<&dyn DeviceBlocks> = OnceLock::new();

pub fn offer(blocks: &'static dyn DeviceBlocks) {
    let _ = OFFERED.set(blocks);
}

pub fn blocks() -> &'static dyn DeviceBlocks {
    OFFERED.get().copied().unwrap_or(&NoDevice)
}
