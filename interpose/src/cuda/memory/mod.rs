//! The program's blocks: allocating, freeing and describing them.

pub mod allocate;
pub mod block;
pub mod free;
pub mod guard;
pub mod mappings;
pub mod quarantine;
pub mod query;
pub mod table;

use block::Block;

use crate::cuda::host::{claim_range, release_range};

/// Has the host's hooks ask about a block that the CPU can reach.
pub fn claim(block: &Block) {
    if block.host_visible() {
        claim_range(block.base as usize, block.layout.padded as usize);
    }
}

pub fn unclaim(block: &Block) {
    if block.host_visible() {
        release_range(block.base as usize, block.layout.padded as usize);
    }
}
