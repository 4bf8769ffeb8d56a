//! Which threads allocated and freed a finding's block. The heap keeps only their stacks, so the events have to tell.
//!
//! Every stream is read backwards from the finding, a chunk at a time and in turns, until the allocation turns up.

use cutrace_format::StackId;
use cutrace_format::event::{Entry, Note, Operation, Tick};
use cutrace_format::finding::{Finding, Object};
use cutrace_format::record::Frame;

use crate::trace::{Step, Stream, Trace};

/// For a whole report. A chunk has some 15,000 events.
pub(super) const MOST_CHUNKS: usize = 2048;
const MOST_CHUNKS_FOR_ONE: usize = 512;
/// Of two threads that free a block at once, the innocent one may log that after the other's finding.
const RACE_MICROS: u64 = 100_000;

#[derive(Default)]
pub(super) struct Handlers {
    pub allocated_by: Option<u32>,
    pub freed_by: Option<u32>,
}

struct Search<'a> {
    finding: &'a Finding,
    block: &'a Object,
    trace: &'a Trace,
    allocation: Option<Tick>,
    /// Faulty frees are among the events too, and the address may have had other lives.
    frees: Vec<Tick>,
}

fn order(tick: &Tick) -> (u64, u64) {
    (tick.epoch, tick.micros)
}

impl Handlers {
    pub fn find(finding: &Finding, trace: &Trace, chunks_left: &mut usize) -> Self {
        let Some(block) = finding.object.as_ref().filter(|_| *chunks_left > 0) else { return Self::default() };
        let mut search = Search { finding, block, trace, allocation: None, frees: Vec::new() };
        let mut unread: Vec<_> = trace.streams().iter().map(|stream| (stream, search.chunks_of(stream))).collect();
        let spared = chunks_left.saturating_sub(MOST_CHUNKS_FOR_ONE);
        while !unread.is_empty() && *chunks_left > spared {
            unread.retain_mut(|(stream, chunks)| {
                let Some(events) = chunks.pop().filter(|_| *chunks_left > 0) else { return false };
                *chunks_left -= 1;
                let first_epoch = search.read(stream, events);
                search.allocation.is_none_or(|allocation| first_epoch >= allocation.epoch)
            });
        }
        // An address starts one life in an epoch at most, and a life has one valid free.
        let free = match search.allocation {
            Some(allocation) => {
                search.frees.into_iter().filter(|free| free.epoch >= allocation.epoch).min_by_key(order)
            }
            None => Some(&search.frees).filter(|frees| frees.len() == 1).map(|frees| frees[0]),
        };
        Self { allocated_by: search.allocation.map(|tick| tick.thread), freed_by: free.map(|tick| tick.thread) }
    }
}

impl Search<'_> {
    /// The events of each chunk that begins before the finding.
    fn chunks_of(&self, stream: &Stream) -> Vec<std::ops::Range<u64>> {
        let mut chunks: Vec<_> = stream.chunk_events().collect();
        let began = |first: u64| {
            self.trace.cursor_near(stream, first).find_map(|step| match step {
                Step::Entry(Entry::Note(Note::Tick(tick))) => Some(tick.micros),
                _ => None,
            })
        };
        let is_early = |first| began(first).is_some_and(|micros| micros <= self.finding.micros);
        if chunks.len() > 1 {
            chunks.truncate(chunks.partition_point(|events| is_early(events.start)).max(1));
        }
        chunks
    }

    /// Returns the chunk's first epoch.
    fn read(&mut self, stream: &Stream, events: std::ops::Range<u64>) -> u64 {
        let (trace, position) = (self.trace, self.finding.position);
        let end = if stream.id() == position.stream { events.end.min(position.event) } else { events.end };
        let is_stack = |stack: StackId, frames: &[Frame]| trace.frames(stack).eq(frames.iter().copied());
        let (mut cursor, mut tick, mut first_epoch) = (trace.cursor_near(stream, events.start), Tick::default(), None);
        while cursor.position() < end
            && let Some(step) = cursor.next()
        {
            let event = match step {
                Step::Entry(Entry::Host(event)) => event,
                Step::Entry(Entry::Note(Note::Tick(next))) => {
                    tick = next;
                    first_epoch.get_or_insert(tick.epoch);
                    continue;
                }
                _ => continue,
            };
            let (begun, ended) = match event.site.operation {
                Operation::Allocate => (event.first, 0),
                Operation::Free => (0, event.first),
                Operation::Reallocate => (event.first, event.second),
                _ => continue,
            };
            let is_later = self.allocation.is_none_or(|known| order(&known) <= order(&tick));
            if begun == self.block.start {
                if tick.micros <= self.finding.micros && is_later && is_stack(event.site.stack, &self.block.allocated) {
                    self.allocation = Some(tick);
                }
            } else if ended == self.block.start
                && tick.micros <= self.finding.micros.saturating_add(RACE_MICROS)
                && !self.block.freed.is_empty()
                && is_stack(event.site.stack, &self.block.freed)
            {
                self.frees.push(tick);
            }
        }
        first_epoch.unwrap_or(u64::MAX)
    }
}
