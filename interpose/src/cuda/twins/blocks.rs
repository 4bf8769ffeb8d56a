//! The program's blocks, as a twin's table lists them.

#![forbid(unsafe_code)]

use cutrace_kernels as kernels;

use crate::cuda::memory::block::{Backing, Block};
use crate::cuda::state::State;
use crate::cuda::zones::protocol::FRONT_BYTES;

/// Differs whenever the blocks in [`list`] would.
pub fn version(state: &State) -> (u64, usize) {
    (state.table.changes(), state.mappings.len())
}

/// Mappings are listed too, so that an offset from a block may lead into one.
pub fn list(state: &State) -> Vec<kernels::Block> {
    let describe = |block: &Block| kernels::Block {
        start: block.start(),
        size: block.size,
        front: if state.table.apron_before(block).is_some() { FRONT_BYTES } else { block.layout.lead },
        tail: block.allocation_end().saturating_sub(block.start() + block.size),
        allocated: block.generation,
        freed: block.freed.map(|_| block.since.clock),
    };
    let blocks = state.table.iter().filter(|block| block.backing != Backing::Spacer).map(describe);
    let mappings = state.mappings.iter().map(|(start, mapping)| (*start, mapping.size));
    blocks.chain(mappings.map(|(start, size)| kernels::Block { start, size, ..Default::default() })).collect()
}
