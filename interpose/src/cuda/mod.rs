//! CUDA, seen at the driver.
//!
//! [`hooks`] declares the entry points. [`memory`] keeps the blocks, [`transfer`] checks copies against
//! them, and [`zones`] finds what [`launch`]ed kernels store outside them. All of it shares one [`state`],
//! and calls the [`driver`] without linking it.

mod driver;
mod fault;
mod frameworks;
mod hooks;
mod kernels;
mod launch;
mod lifetime;
mod memory;
mod profiler;
mod runtime;
mod site;
mod state;
mod symbol;
mod sync;
mod transfer;
mod types;
mod zones;

use cutrace_format::StackId;
use cutrace_format::finding::Object;
use cutrace_format::fit::Bounds;
pub use hooks::{replaces, substitute};
use memory::block::{Backing, Block};
pub use symbol::is_driver_code;

pub fn start() {
    if crate::services::options().unpool {
        frameworks::unpool();
    }
}

/// The block that a host access or a `free` at `address` is aimed at.
pub fn object_at(address: usize) -> Option<(Object, Bounds)> {
    let block = state::is_used().then(|| state::with(|state| state.table.aimed_at(address as u64, 1).cloned()))??;
    Some((block.object(), block.bounds()))
}

/// The same block's bounds alone, which is all that a sound access needs.
pub fn bounds_at(address: usize) -> Option<Bounds> {
    state::is_used().then(|| state::with(|state| state.table.aimed_at(address as u64, 1).map(Block::bounds)))?
}

/// A host call that overruns the block at `start` was reported, so its zones need not be.
pub fn excuse_damage(start: u64) {
    state::with(|state| state.table.holding_mut(start).map(|block| block.reported.excused = true));
}

/// The blocks that count as lost if the host has no pointer to them.
pub fn live_blocks() -> Vec<(Object, StackId)> {
    let blocks = state::with(|state| {
        let live = state.table.iter().filter(|block| block.freed.is_none() && block.backing != Backing::Spacer);
        Some(live.filter(|block| !block.uploaded).cloned().collect::<Vec<_>>())
    });
    blocks.iter().flatten().map(|block| (block.object(), block.allocated)).collect()
}

pub fn after_fork_in_child() {
    state::abandon_if_used();
}
