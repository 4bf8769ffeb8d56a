//! How far a replay has come in one stream.
//!
//! Nearly every block that an event names is out of the cache, so its loads start early, in strides:
//!
//! ```text
//! events:  ... taken | being taken | blocks on their way | pages on their way | ...
//! ```

use cutrace_format::StackId;
use cutrace_format::event::{Entry, HostEvent, Note, Operation, Tick};

use super::Memory;
use super::batches::Batches;
use super::hardware::prefetch;
use super::pages::Hint;
use crate::trace::{Batch, Step};

/// Blocks are fetched for this many events at a time, which is about as many loads as a core keeps going.
const STRIDE: usize = u32::BITS as usize;

/// What a stream has next.
pub(super) enum Next<'a> {
    Host(&'a HostEvent),
    Note(&'a Note),
    Gap(u64),
    End,
}

pub(super) struct Playhead<'a> {
    pub stream: u32,
    pub tick: Tick,
    pub turn: u32,
    /// It has passed a gap, and the next tick tells until when that lasted.
    pub is_after_gap: bool,
    /// How many entries had been replayed when it last could not go on.
    pub stuck_at: Option<u64>,
    /// How many events the stream had before the next one, lost ones included.
    pub position: u64,
    batches: Batches<'a>,
    batch: Batch,
    /// How many of the batch's libc events have been taken.
    taken: usize,
    /// How many may be, before another step or more fetching is due.
    ready: usize,
    /// How many have had their blocks fetched.
    fetched: usize,
    /// By an event's index in the batch, for the stride that is being taken and the next two.
    hints: [Hint; 4 * STRIDE],
}

impl<'a> Playhead<'a> {
    pub fn new(stream: u32, batches: Batches<'a>) -> Self {
        Self {
            stream,
            tick: Tick::default(),
            turn: 0,
            is_after_gap: false,
            stuck_at: None,
            position: 0,
            batches,
            batch: Batch::default(),
            taken: 0,
            ready: 0,
            fetched: 0,
            hints: [Hint::default(); _],
        }
    }

    /// Must come before [`peek`](Self::peek).
    #[inline]
    pub fn fill(&mut self, memory: &Memory) {
        if self.taken == self.ready {
            self.make_ready(memory);
        }
    }

    #[inline(never)]
    fn make_ready(&mut self, memory: &Memory) {
        if self.taken == self.batch.events.len() && self.batch.others.is_empty() {
            self.batches.refill(&mut self.batch);
            (self.taken, self.fetched) = (0, 0);
            self.fetch_pages(0, memory);
            self.fetch_pages(STRIDE, memory);
            self.fetch_blocks(0, memory);
        }
        // Most blocks are not in the cache. Their loads need time, so each of the two starts a stride early.
        if self.taken == self.fetched {
            self.fetched += STRIDE;
            self.fetch_blocks(self.fetched, memory);
            self.fetch_pages(self.fetched + STRIDE, memory);
            // The events themselves may be in another core's cache.
            let later = self.batch.events.iter().skip(self.fetched + 3 * STRIDE).take(STRIDE);
            later.step_by(2).for_each(|event| prefetch(event));
        }
        let before_other_step = self.batch.others.front().map_or(self.batch.events.len(), |(before, _)| *before);
        self.ready = before_other_step.min(self.fetched);
    }

    fn fetch_pages(&mut self, first: usize, memory: &Memory) {
        for (index, address) in block_addresses(&self.batch.events, first) {
            self.hints[index % self.hints.len()] = memory.heap.fetch_page(address);
        }
    }

    fn fetch_blocks(&mut self, first: usize, memory: &Memory) {
        for (index, address) in block_addresses(&self.batch.events, first) {
            memory.heap.fetch_block(address, &mut self.hints[index % self.hints.len()]);
        }
    }

    #[inline]
    pub fn peek(&self) -> Next<'_> {
        if self.taken < self.ready {
            return Next::Host(&self.batch.events[self.taken]);
        }
        match self.batch.others.front().map(|(_, step)| step) {
            Some(Step::Entry(Entry::Host(event))) => Next::Host(event),
            Some(Step::Entry(Entry::Note(note))) => Next::Note(note),
            Some(Step::Gap(events)) => Next::Gap(*events),
            None => Next::End,
        }
    }

    /// The site of the next entry, if that is a libc event.
    pub fn next_site(&self) -> Option<StackId> {
        match self.peek() {
            Next::Host(event) => Some(event.site.stack),
            _ => None,
        }
    }

    /// Where the block of the next libc event was last seen.
    #[inline]
    pub fn hint(&self) -> Hint {
        self.hints[self.taken % self.hints.len()]
    }

    /// Moves past what [`peek`](Self::peek) gave, which stood for this many events.
    #[inline]
    pub fn pass(&mut self, events: u64) {
        self.position = self.position.wrapping_add(events);
        if self.taken < self.ready {
            self.taken += 1;
        } else {
            self.batch.others.pop_front();
        }
    }
}

/// The indices and addresses of the allocations and frees in one stride, picked out without a branch to mispredict.
#[inline]
fn block_addresses(events: &[HostEvent], first: usize) -> impl Iterator<Item = (usize, u64)> {
    let is_wanted = |event: &HostEvent| {
        matches!(event.site.operation, Operation::Allocate | Operation::Free | Operation::Reallocate)
    };
    let stride = events.get(first..events.len().min(first + STRIDE)).unwrap_or_default();
    let mut wanted = stride.iter().rev().fold(0, |wanted, event| wanted << 1 | u32::from(is_wanted(event)));
    std::iter::from_fn(move || {
        let index = wanted.trailing_zeros() as usize;
        wanted &= wanted.wrapping_sub(1);
        Some((first + index, stride.get(index)?.first))
    })
}
