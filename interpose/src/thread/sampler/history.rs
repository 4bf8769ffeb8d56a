//! What each allocation stack has had so far, and the counts that tell a report how many were covered.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use cutrace_format::StackId;
use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{self, Extension, Tally};

use crate::env::STACK_BITS;
use crate::loader::modules;
use crate::sys::zeroed::Lasting;
use crate::trace::records;
use crate::unwind::intern;

const STACKS: usize = 1 << STACK_BITS;
const PAGE_STACKS: usize = 1 << 14;
/// A caller is the innermost frame, or the innermost two, since the first may be an allocator's wrapper.
const CALLER_FRAMES: [usize; 2] = [1, 2];
const BLOCKS: u8 = 0x7f;
const WAS_GUARDED: u8 = 0x80;

/// A bit for each stack whose blocks need no look for now. The fast path reads nothing else.
static SETTLED: [AtomicU32; STACKS / 32] = [const { AtomicU32::new(0) }; _];
/// For each stack, the [`BLOCKS`] that have been looked at, and [`WAS_GUARDED`].
static PAGES: [Lasting<[AtomicU8; PAGE_STACKS]>; STACKS / PAGE_STACKS] = [const { Lasting::empty() }; _];

/// A bit for each hash of a caller that has had a block guarded.
static GUARDED_CALLERS: [AtomicU32; (1 << u16::BITS) / 32] = [const { AtomicU32::new(0) }; _];

static STACKS_SEEN: Counter = Counter::new(Tally::AllocationStacks);
static STACKS_GUARDED: Counter = Counter::new(Tally::GuardedStacks);
static BLOCKS_GUARDED: Counter = Counter::new(Tally::GuardedBlocks);

/// A count that lives in the trace's file, so that it survives any end of the process.
struct Counter {
    tally: Tally,
    has_started: AtomicBool,
    in_trace: Lasting<AtomicU64>,
}

impl Counter {
    const fn new(tally: Tally) -> Self {
        Self { tally, has_started: AtomicBool::new(false), in_trace: Lasting::empty() }
    }

    fn raise(&self) {
        if let Some(count) = self.in_trace.get() {
            count.fetch_add(1, Relaxed);
        } else if !self.has_started.swap(true, Relaxed) {
            // A record's count starts at 1.
            let kind = ChunkKind::Essentials;
            self.in_trace.set(records::append_framed(kind, &extension::alone(kind, &Extension::Count(self.tally))));
        }
    }
}

/// A forked child counts the stacks that are new in it, in its own trace.
pub fn leave_trace() {
    for counter in [&STACKS_SEEN, &STACKS_GUARDED, &BLOCKS_GUARDED] {
        counter.in_trace.set(None);
        counter.has_started.store(false, Relaxed);
    }
}

#[inline(always)]
fn settled_word(stack: StackId) -> &'static AtomicU32 {
    &SETTLED[stack as usize / 32 % SETTLED.len()]
}

/// All ones for a settled stack, and otherwise 0.
#[inline(always)]
pub fn settled_mask(stack: StackId) -> i32 {
    -((settled_word(stack).load(Relaxed) >> (stack % 32) & 1) as i32)
}

pub fn settle(stack: StackId) {
    settled_word(stack).fetch_or(1 << (stack % 32), Relaxed);
}

/// Has the next block of every stack looked at.
pub fn unsettle_all() {
    let used = SETTLED.iter().take(intern::last_id() as usize / 32 + 1);
    used.filter(|word| word.load(Relaxed) != 0).for_each(|word| word.store(0, Relaxed));
}

fn entry(stack: StackId) -> Option<&'static AtomicU8> {
    Some(&PAGES.get(stack as usize / PAGE_STACKS)?.get_or_make()?[stack as usize % PAGE_STACKS])
}

/// Counts a block that is being looked at, and returns how many of its stack were before it.
pub fn count_block(stack: StackId) -> u8 {
    let count = |entry: &AtomicU8| entry.fetch_update(Relaxed, Relaxed, |old| (old & BLOCKS < BLOCKS).then(|| old + 1));
    let before = entry(stack).and_then(|entry| count(entry).ok()).map_or(BLOCKS, |old| old & BLOCKS);
    if before == 0 {
        STACKS_SEEN.raise();
    }
    before
}

fn caller_bit(stack: StackId, frames: usize) -> (&'static AtomicU32, u32) {
    let hash = (intern::hash_of_innermost(stack, frames) >> 48) as usize;
    (&GUARDED_CALLERS[hash / 32], 1 << (hash % 32))
}

/// In how many of the two senses the stack's caller has had no block guarded.
pub fn novelty(stack: StackId) -> usize {
    let bits = CALLER_FRAMES.map(|frames| caller_bit(stack, frames));
    bits.iter().filter(|(word, bit)| word.load(Relaxed) & bit == 0).count()
}

/// A hash of the library of the innermost frame that makes the caller new. It is 0 for the program's own file.
pub fn library_of(stack: StackId, novelty: usize) -> u8 {
    match intern::frame_at(stack, CALLER_FRAMES.len() - novelty) {
        Some(frame) if frame.module != modules::PROGRAM_ID => (frame.module % u16::from(u8::MAX)) as u8 + 1,
        _ => 0,
    }
}

pub fn count_guarded(stack: StackId) {
    for (word, bit) in CALLER_FRAMES.map(|frames| caller_bit(stack, frames)) {
        word.fetch_or(bit, Relaxed);
    }
    BLOCKS_GUARDED.raise();
    if entry(stack).is_some_and(|entry| entry.fetch_or(WAS_GUARDED, Relaxed) & WAS_GUARDED == 0) {
        STACKS_GUARDED.raise();
    }
}
