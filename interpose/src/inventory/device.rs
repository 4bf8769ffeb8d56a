//! CUDA's live blocks, kept from the very events that a replay would have, so that the two agree.

use std::collections::BTreeMap;

use cutrace_format::event::CudaAction::{Allocate, Free, Map, Register, Unmap, Unregister};
use cutrace_format::event::CudaEvent;
use cutrace_format::finding::Region;
use cutrace_format::inventory::{ListedBlock, Origin};

/// Each map is by address.
#[derive(Default)]
pub struct CudaBlocks {
    allocated: BTreeMap<u64, ListedBlock>,
    mapped: BTreeMap<u64, ListedBlock>,
    registered: BTreeMap<u64, ListedBlock>,
}

pub fn changes_blocks(event: &CudaEvent) -> bool {
    let is_about_blocks = matches!(
        event.action,
        Allocate { .. } | Free { .. } | Map { .. } | Unmap { .. } | Register { .. } | Unregister { .. }
    );
    is_about_blocks && event.status == 0
}

impl CudaBlocks {
    pub fn apply(&mut self, event: &CudaEvent) {
        let block = |start, size, origin| ListedBlock { start, size, stack: event.stack, origin };
        match event.action {
            Allocate { address, size, region } if address != 0 => {
                let origin = match region {
                    Region::Pinned => Origin::Pinned,
                    Region::Managed => Origin::Managed,
                    _ => Origin::Device,
                };
                self.allocated.insert(address, block(address, size, origin));
            }
            Free { address } => _ = self.allocated.remove(&address),
            Map { address, size } => _ = self.mapped.insert(address, block(address, size, Origin::Mapping)),
            Unmap { address, size } => {
                self.mapped.extract_if(address..address.saturating_add(size), |_, _| true).for_each(drop);
            }
            Register { address, size } => {
                self.registered.insert(address, block(address, size, Origin::Registration));
            }
            Unregister { address } => _ = self.registered.remove(&address),
            _ => {}
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = ListedBlock> {
        [&self.allocated, &self.mapped, &self.registered].into_iter().flat_map(BTreeMap::values).copied()
    }
}
