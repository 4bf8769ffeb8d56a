//! CUDA, seen at the driver.
//!
//! [`memory`] keeps the blocks, [`transfer`] checks copies against
//! them, [`zones`] finds what [`launch`]ed kernels store outside them, and [`pending`] finds the frees that
//! overtake queued work. [`tensors`] narrow the bounds inside PyTorch's pool. All of it shares one [`state`],
//! calls the [`driver`] without linking it, and reports through [`host`]. The entry points are in `hooks::cuda`.

pub mod arguments;
mod driver;
pub mod dump;
pub mod fault;
mod frameworks;
mod host;
mod kernels;
pub mod launch;
pub mod lifetime;
pub mod memory;
pub mod pending;
pub mod profiler;
pub mod runtime;
mod shortage;
pub mod site;
pub mod state;
pub mod symbol;
pub mod sync;
pub mod tensors;
pub mod transfer;
pub mod twins;
pub mod types;
mod zones;

use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::finding::{Access, Finding, Object};
use cutrace_format::fit::Bounds;
use memory::block::{Backing, Block};

use crate::check::device::{DeviceBlocks, GuardHit};

pub fn start() {
    if host::options().unpool {
        frameworks::unpool();
    }
}

pub fn after_fork_in_child() {
    state::abandon_if_used();
}

/// CUDA's blocks, as the host's checks see them.
pub struct Blocks;

/// Looks at the block that a host access is aimed at, without making an unused state count as used.
fn aimed_at<T>(address: usize, look: fn(&Block) -> T) -> Option<T> {
    if !state::is_used() {
        return None;
    }
    state::with(|state| state.table.aimed_at(address as u64, 1).map(look))
}

impl DeviceBlocks for Blocks {
    fn object_at(&self, address: usize) -> Option<(Object, Bounds)> {
        let block = aimed_at(address, Block::clone)?;
        Some((block.object(), block.bounds()))
    }

    fn bounds_at(&self, address: usize) -> Option<Bounds> {
        aimed_at(address, Block::bounds)
    }

    fn excuse_call(&self, start: u64, access: Access) {
        state::with(|state| {
            let block = state.table.holding_mut(start)?;
            block.reported.excused |= access == Access::Write || block.pages.is_some();
            Some(())
        });
    }

    fn hit_guard(&self, address: usize) -> Option<GuardHit> {
        if !state::is_used() {
            return None;
        }
        state::with(|state| {
            let block = state.table.holding_mut(address as u64)?;
            // Within a live block, the protection is the program's.
            let kind = block.bounds().judge(address as u64, 1)?;
            if !block.pages.as_ref()?.open_page_of(address as u64) {
                return None;
            }
            let was_reported = std::mem::replace(&mut block.reported.excused, true);
            Some(GuardHit { kind, object: block.object(), was_reported })
        })
    }

    fn overtaken_by_free(&self, block: Range<u64>, free: StackId, describe: &dyn Fn() -> Object) -> Option<Finding> {
        pending::registered::check_free(block, free, describe)
    }

    fn name_launch(&self, finding: &mut Finding) {
        pending::registered::name_launch(finding);
    }

    fn live(&self) -> Vec<(Object, StackId)> {
        let blocks = state::with(|state| {
            let live = state.table.iter().filter(|block| block.freed.is_none() && block.backing != Backing::Spacer);
            Some(live.filter(|block| !block.uploaded).cloned().collect::<Vec<_>>())
        });
        blocks.iter().flatten().map(|block| (block.object(), block.allocated)).collect()
    }

    fn is_driver_code(&self, address: usize) -> bool {
        symbol::is_driver_code(address)
    }
}
