//! All that the host's checks know of CUDA, which lies in a layer above.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::OnceLock;

use cutrace_format::StackId;
use cutrace_format::finding::{Access, Finding, Kind, Object};
use cutrace_format::fit::Bounds;

/// A load or store that a pinned block's guard page has stopped.
pub struct GuardHit {
    pub kind: Kind,
    pub object: Object,
    pub was_reported: bool,
}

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

    /// A host call that overruns the block with this start was reported, so what follows from it need not be.
    fn excuse_call(&self, _start: u64, _access: Access) {}

    /// Opens the guard page at the address, if a pinned block has one there.
    fn hit_guard(&self, _address: usize) -> Option<GuardHit> {
        None
    }

    /// The finding for a queued copy that the free of this heap block overtakes.
    fn overtaken_by_free(&self, _block: Range<u64>, _free: StackId, _describe: &dyn Fn() -> Object) -> Option<Finding> {
        None
    }

    /// Puts damage to a freed heap block down to a kernel, if the free overtook one that was given the block.
    fn name_launch(&self, _finding: &mut Finding) {}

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
