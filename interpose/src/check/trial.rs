//! Carries out one run of `cutrace hunt`: fills fresh blocks, chooses those to guard, and tells the trace which
//! batches there are to choose from.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cutrace_format::StackId;
use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::Extension;
use cutrace_format::finding::Region;
use cutrace_format::trial::{Allocated, Batch, MOST_FILLED_BYTES, Placement, Trial};

use super::guard_sites;
use crate::env::{caveats, config};
use crate::heap::Request;
use crate::heap::guard::{self, Edge};
use crate::heap::span::Slot;
use crate::sys::table::{SPREAD, mix};
use crate::thread::log::define_stack;
use crate::thread::state::{self, ThreadState};
use crate::trace::records;
use crate::unwind::intern;

/// A guard takes several microseconds. After this many, only each batch's first block and a sample get one.
const BLOCKS_ALL_GUARDED: usize = 100_000;
const SAMPLE_BITS: u32 = 5;
/// A guarded block takes a page, and sixteen pages of addresses.
const MOST_GUARDED_BYTES: usize = if usize::BITS > 32 { 1 << 30 } else { 64 << 20 };
const SAMPLED: &str = "After a process's first 100,000 blocks, only the first of each stack and size and one in 32 \
    of the rest were guarded; `cutrace hunt --guard` guards them all.";
const FULL: &str = "Some blocks were not guarded, because too many guarded ones were live.";

fn current() -> Option<&'static Trial> {
    config::get().trial.as_ref()
}

pub fn is_active() -> bool {
    current().is_some()
}

pub fn start() {
    if is_active() {
        state::forgo_quick_allocation();
    }
}

/// Also says whether the batch is new to this thread.
fn batch_of(state: &mut ThreadState, stack: StackId, size: u64, region: Region, is_zeroed: bool) -> (Batch, bool) {
    let key = mix(stack.into(), size);
    if let Some(batch) = state.batches.get(key) {
        return (*batch, false);
    }
    let frames = intern::frames(stack);
    let batch = Batch { site: guard_sites::fingerprint_of(&frames), size, stack: guard_sites::hash_of(&frames) };
    state.batches.insert(key, batch);
    if current().is_some_and(|trial| trial.lists_batches || trial.fill.last == batch) {
        define_stack(stack);
        let allocated = Allocated { batch, stack, region, is_zeroed };
        records::append_alone(ChunkKind::Definitions, &Extension::Allocated(allocated));
    }
    (batch, true)
}

fn heap_batch(state: &mut ThreadState, request: &Request) -> (Batch, bool) {
    batch_of(state, request.stack, request.size as u64, Region::Heap, request.zeroed)
}

/// The sample goes by a count and not by the clock, so that another run guards the same blocks.
fn is_in_sample() -> bool {
    static CANDIDATES: AtomicUsize = AtomicUsize::new(0);
    let number = CANDIDATES.fetch_add(1, Relaxed);
    if number == BLOCKS_ALL_GUARDED {
        caveats::note_lasting(SAMPLED);
    }
    number < BLOCKS_ALL_GUARDED || (number as u64).wrapping_mul(SPREAD) >> (u64::BITS - SAMPLE_BITS) == 0
}

/// The edge at which this run guards the block, if any.
pub fn edge(state: &mut ThreadState, request: &Request) -> Option<Edge> {
    let trial = current()?;
    let (batch, is_new) = heap_batch(state, request);
    let guards = trial.guards_for(batch)?;
    if guards.may_sample && !is_in_sample() && !is_new {
        return None;
    }
    // The batches that come late get a reserve.
    if guard::live_bytes() >= MOST_GUARDED_BYTES + if is_new { MOST_GUARDED_BYTES / 4 } else { 0 } {
        caveats::note_lasting(FULL);
        return None;
    }
    Some(match guards.placement {
        Placement::Start => Edge::Start,
        Placement::End { alignment, slack } => {
            let padding = (request.size as u8).wrapping_neg() % alignment.max(1);
            Edge::Gap(padding.saturating_add(slack))
        }
    })
}

/// Fills a block that is being handed out, from the offset at which its fresh bytes start.
pub fn fill(state: &mut ThreadState, slot: Slot, request: &Request, fresh: usize) {
    let Some(trial) = current().filter(|_| !request.zeroed) else { return };
    let end = request.size.min(fresh.saturating_add(MOST_FILLED_BYTES as usize));
    let filled = trial.filled_bytes(heap_batch(state, request).0) as usize;
    slot.fill_fresh(fresh..filled.min(end), trial.fill.byte);
    slot.fill_fresh(filled.max(fresh)..end, 0);
}

/// For a new block of CUDA's: the byte for its start, and how many of them. Zeros follow.
pub fn device_fill(state: &mut ThreadState, stack: StackId, size: u64, region: Region) -> Option<(u8, u64)> {
    let trial = current()?;
    Some((trial.fill.byte, trial.filled_bytes(batch_of(state, stack, size, region, false).0)))
}
