//! One stream on its way through a replay.

use cutrace_format::event::{Entry, HostEvent, Note, Operation, Tick};

use super::Memory;
use crate::trace::{Cursor, Step};

/// How many host events are decoded ahead.
const BATCH: usize = 64;

/// What a lane has next.
pub(super) enum Next<'a> {
    Host(&'a HostEvent),
    Note(&'a Note),
    Gap(u64),
    End,
}

pub(super) struct Lane<'a> {
    pub id: u32,
    pub tick: Tick,
    pub turn: u32,
    /// How many entries had been replayed when it last could not go on.
    pub stuck_at: Option<u64>,
    /// How many events the stream had before the next one, lost ones included.
    pub position: u64,
    cursor: Cursor<'a>,
    batch: Vec<HostEvent>,
    taken: usize,
    /// What ended the batch early.
    after_batch: Option<Step>,
}

impl<'a> Lane<'a> {
    pub fn new(id: u32, cursor: Cursor<'a>) -> Self {
        let tick = Tick::default();
        Self { id, tick, turn: 0, stuck_at: None, position: 0, cursor, batch: Vec::new(), taken: 0, after_batch: None }
    }

    /// Decodes more, if all that was decoded has been taken.
    #[inline]
    pub fn fill(&mut self, memory: &Memory) {
        if self.taken == self.batch.len() && self.after_batch.is_none() {
            self.read_batch(memory);
        }
    }

    fn read_batch(&mut self, memory: &Memory) {
        self.batch.clear();
        self.taken = 0;
        while self.batch.len() < BATCH {
            match self.cursor.next() {
                Some(Step::Entry(Entry::Host(event))) => self.batch.push(event),
                other => {
                    self.after_batch = other;
                    break;
                }
            }
        }
        // A replay's time goes into cache misses on blocks. Here they overlap; event by event they cannot.
        let (mut addresses, mut count) = ([0; BATCH], 0);
        for event in &self.batch {
            addresses[count % BATCH] = event.first;
            count += usize::from(matches!(event.site.operation, Operation::Allocate | Operation::Free));
        }
        memory.heap.warm(&addresses[..count]);
    }

    #[inline]
    pub fn peek(&self) -> Next<'_> {
        match (self.batch.get(self.taken), &self.after_batch) {
            (Some(event), _) | (_, Some(Step::Entry(Entry::Host(event)))) => Next::Host(event),
            (_, Some(Step::Entry(Entry::Note(note)))) => Next::Note(note),
            (_, Some(Step::Gap(events))) => Next::Gap(*events),
            (_, None) => Next::End,
        }
    }

    /// Moves past what [`peek`](Self::peek) gave, which stood for this many events.
    #[inline]
    pub fn pass(&mut self, events: u64) {
        self.position = self.position.wrapping_add(events);
        if self.taken < self.batch.len() {
            self.taken += 1;
        } else {
            self.after_batch = None;
        }
    }
}
