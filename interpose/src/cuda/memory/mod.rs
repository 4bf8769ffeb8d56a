//! The program's blocks: allocating, freeing and describing them.

pub mod allocate;
pub mod block;
mod fill;
pub mod free;
pub mod guard;
pub mod mappings;
pub mod pinned;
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

/// For a block that the driver has taken back by itself.
pub fn unclaim_ended(block: &Block) {
    if let Some(pages) = &block.pages {
        pages.forget();
    }
    unclaim(block);
}

/// For a block that is about to go back to the driver.
pub fn unclaim(block: &Block) {
    if let Some(pages) = &block.pages {
        pages.give_up();
    }
    if block.host_visible() {
        release_range(block.base as usize, block.layout.padded as usize);
    }
}
