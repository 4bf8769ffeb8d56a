//! The tensors inside PyTorch's pool, as its allocator announces them to its profiler.
//!
//! ```text
//! segment, from cudaMalloc   |  tensor  | tensor |   cached   |  tensor  |  cached  | zone |
//! ```
//!
//! A segment stays a block, with zones and a row in the twins' table. Tensors only narrow the bounds of copies and of
//! kernels' arguments. The announcements are no promise of PyTorch's, so one counts only inside a segment, and the
//! first that contradicts another ends all reliance on them.

#![forbid(unsafe_code)]

pub mod table;

use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::chunk::ChunkKind;
use cutrace_format::event::CudaAction;
use cutrace_format::extension::Extension;
use cutrace_format::finding::Region;
use table::{Contradiction, Tensor};

use super::host::current_stack;
use super::site::{Name, Site, caveat};
use super::state::{self, State};
use super::twins::gate;
use super::types::{OUT_OF_MEMORY, SUCCESS};
use super::{memory, shortage};
use crate::trace::records;

static ALLOCATE: Name = Name::new("allocate tensor");
static FREE: Name = Name::new("free tensor");

const CONTRADICTED: &str = "This PyTorch announces its tensors in a way that cutrace does not know, so later ones have \
    no bounds and are missing from the profile; --unpool gives each its own bounds.";

/// PyTorch's pool has got this memory from the driver, at `stack`.
pub fn add_segment(memory: Range<u64>, stack: StackId) {
    state::change(|state| state.tensors.add_segment(memory, stack));
}

/// The part of the pool that holds `address`: a segment, or one mapping of an expandable one.
fn segment_at(state: &State, address: u64) -> Option<Range<u64>> {
    let (range, stack) = match state.table.holding(address) {
        Some(block) if block.freed.is_some() => return None,
        Some(block) => (block.start()..block.bounds().end(), block.allocated),
        None => memory::mappings::mapping_at(state, address)?,
    };
    (range.contains(&address) && state.tensors.is_pool_stack(stack)).then_some(range)
}

/// Whether all that the program may use around `address` lies in tensors that are known.
pub fn is_accounted_for(state: &State, address: u64) -> bool {
    state.tensors.is_trusted() && segment_at(state, address).is_some_and(|segment| !state.tensors.has_captured(segment))
}

/// The live tensor whose bounds hold for `address`.
#[inline]
pub fn bounding(state: &State, address: u64) -> Option<Tensor> {
    state.tensors.live_at(address).filter(|_| is_accounted_for(state, address))
}

/// The tensor that a copy starts in and runs out of. A tool that saves the pool copies whole segments.
pub fn overrun_by_copy(state: &State, address: u64, extent: u64) -> Option<Tensor> {
    let end = address.saturating_add(extent);
    let tensor = bounding(state, address).filter(|tensor| end > tensor.end())?;
    let starts_segment = segment_at(state, address).is_some_and(|segment| segment.start == address);
    let ends_segment = segment_at(state, end - 1).is_some_and(|segment| segment.end == end);
    (!(starts_segment && ends_segment)).then_some(tensor)
}

pub fn allocated(start: u64, size: u64, device: u16) {
    let stack = current_stack();
    let entered = state::with(|state| {
        let last = start.checked_add(size - 1)?;
        segment_at(state, start).and(segment_at(state, last)).filter(|_| state.tensors.is_trusted())?;
        let tensor = Tensor { start, size, device, allocated: stack, born: state.tick(), died: None };
        Some(state.tensors.insert(tensor, gate::is_capturing()).map(|()| state.tensors.take_unannounced_stacks()))
    });
    let Some(pool_stacks) = unless_contradicted(entered) else { return };
    for stack in pool_stacks {
        records::append_alone(ChunkKind::Definitions, &Extension::PoolStack(stack));
    }
    let action = CudaAction::Allocate { address: start, size, region: Region::Device };
    Site { name: &ALLOCATE, stack, stream: 0 }.log(device, SUCCESS, action);
}

pub fn freed(start: u64, size: u64, device: u16) {
    let removed = state::with(|state| {
        let clock = state.tick();
        state.tensors.remove(start, size, clock)
    });
    // Work that is queued may still use a freed tensor, so no finding ever needs this stack.
    if unless_contradicted(removed).is_some() {
        Site { name: &FREE, stack: 0, stream: 0 }.log(device, SUCCESS, CudaAction::Free { address: start });
    }
}

fn unless_contradicted<T>(result: Option<Result<T, Contradiction>>) -> Option<T> {
    result?.inspect_err(|Contradiction| caveat(CONTRADICTED)).ok()
}

/// PyTorch has given back all that it could, and is about to raise its error.
pub fn ran_out(size: u64, device: u16, cached: u64) {
    let site = Site { name: &ALLOCATE, stack: current_stack(), stream: 0 };
    site.log(device, OUT_OF_MEMORY, CudaAction::Allocate { address: 0, size, region: Region::Device });
    shortage::note(site.stack, Region::Device, device, size, Some(cached));
}
