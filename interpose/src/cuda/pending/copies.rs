//! Puts marks by the copies and memsets whose memory could be freed under them.
//!
//! A mark *before* a copy proves that it has not begun. A mark *after* it proves more, that it has not ended, but
//! a program that polls the copy's destination can know better. So that one is only for long copies whose
//! destination the host cannot see.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use cutrace_format::finding::Access;

use super::QueuedAccess;
use super::marks::Mark;
use crate::cuda::memory::block::{Block, Point};
use crate::cuda::site::{Site, caveat};
use crate::cuda::state;
use crate::cuda::types::NOT_SUPPORTED;
use crate::cuda::zones::CheckedStream;

/// A copy of this size runs for long enough that a free may come in the middle of it.
pub const LONG_COPY: u64 = 1 << 20;
const MOST_ACCESSES: usize = 1024;
/// `cudaFree` waits, and few programs give a `cudaMalloc` block to `cudaFreeAsync`. Until one does, only this many
/// accesses to such blocks pay for a mark.
const PLAIN_ACCESSES: u32 = 4096;

pub(super) static FREES_PLAIN_BLOCKS_ON_STREAMS: AtomicBool = AtomicBool::new(false);

/// Whether the block could be freed by a call that does not wait.
pub fn is_at_risk(block: &Block) -> bool {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    if block.host_visible() || block.segment {
        return false;
    }
    block.outlives_context
        || FREES_PLAIN_BLOCKS_ON_STREAMS.load(Relaxed)
        || SEEN.load(Relaxed) < PLAIN_ACCESSES && SEEN.fetch_add(1, Relaxed) < PLAIN_ACCESSES
}

/// A side of a copy that is at risk.
#[derive(Clone, Copy)]
pub struct RiskedSide {
    pub access: Access,
    pub address: u64,
    pub extent: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marking {
    Before,
    After,
    /// For a long download into registered memory.
    Both,
}

/// A copy on its way to the driver.
pub struct MarkedCopy {
    site: Site,
    stream: CheckedStream,
    sides: Vec<RiskedSide>,
    marking: Marking,
    before: Option<Mark>,
}

impl MarkedCopy {
    pub fn begin(site: Site, sides: Vec<RiskedSide>, marking: Marking) -> Option<Self> {
        if sides.is_empty() {
            return None;
        }
        let stream = CheckedStream::of(site.stream)?;
        let before = match marking {
            Marking::After => None,
            Marking::Before | Marking::Both => recent_mark(stream).or_else(|| new_mark(stream)),
        };
        Some(Self { site, stream, sides, marking, before })
    }

    /// The driver has queued the copy.
    pub fn queued(self) -> Option<()> {
        let Self { site, stream, sides, marking, before } = self;
        let after = if marking == Marking::Before { None } else { new_mark(stream) };
        let (proof, end) = if marking == Marking::After { (after?, None) } else { (before?, after) };
        state::with(|state| {
            let (clock, timeline) = (state.tick(), stream.timeline);
            let (context, table) = state.parts(stream.context)?;
            let (pending, checker) = (&mut context.pending, &context.checker);
            let ended = pending.accesses.iter().take_while(|queued| queued.is_over(checker)).count();
            pending.accesses.drain(..ended);
            if pending.accesses.len() >= MOST_ACCESSES {
                pending.accesses.retain(|queued| !queued.is_over(checker));
                // The oldest are the likeliest to have run by the time of any free.
                pending.accesses.drain(..pending.accesses.len().saturating_sub(MOST_ACCESSES / 2));
            }
            for RiskedSide { access, address, extent } in sides {
                pending.accesses.push(QueuedAccess { site, access, address, extent, timeline, proof, end });
                if let Some(block) = table.holding_mut(address).filter(|block| block.context == stream.context) {
                    block.note_user(Point { timeline: Some(timeline), clock });
                }
                if extent >= LONG_COPY && after.is_none() {
                    pending.note_delay(clock);
                }
            }
            Some(())
        })
    }
}

/// An earlier mark serves as well as a new one while nothing slow has been queued since.
fn recent_mark(stream: CheckedStream) -> Option<Mark> {
    state::with(|state| {
        let pending = &state.context(stream.context)?.pending;
        let (mark, clock) = *pending.latest_marks.get(&stream.timeline)?;
        (clock > pending.last_delay).then_some(mark)
    })
}

fn new_mark(stream: CheckedStream) -> Option<Mark> {
    let (mark, clock, checker) = state::with(|state| {
        let clock = state.tick();
        let context = state.context(stream.context)?;
        Some((context.pending.marks.next(&context.checker)?, clock, context.checker.clone()))
    })?;
    let queued = stream.within(|| mark.queue(&checker, stream.handle));
    if queued == Err(NOT_SUPPORTED) {
        caveat("This driver cannot mark a stream's progress, so frees were not checked against queued copies.");
    }
    queued.ok()?;
    // Only now may another thread count on its coming before that thread's copy.
    state::with(|state| state.context(stream.context)?.pending.latest_marks.insert(stream.timeline, (mark, clock)));
    Some(mark)
}
