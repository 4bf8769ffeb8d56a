//! Reads one stream's entries, a chunk at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use cutrace_format::codec::Decoder;
use cutrace_format::event::{Entry, HostEvent, Note};

use super::chunks::{Chunk, Columns};
use super::source::Bytes;

/// The events of one writer, which serves one thread at a time.
#[derive(Debug)]
pub struct Stream {
    id: u32,
    pub(super) chunks: Vec<Chunk>,
}

impl Stream {
    pub(super) fn new(chunks: &[Chunk]) -> Self {
        Self { id: chunks.first().map_or(0, |chunk| chunk.header.stream), chunks: chunks.to_vec() }
    }

    /// What a finding's `Position::stream` names.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The events that the file holds.
    pub fn events(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.header.commit.events() as u64).sum()
    }

    /// The numbers of each chunk's events.
    pub(crate) fn chunk_events(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        self.chunks.iter().map(|chunk| chunk.header.first_event..end_of(chunk))
    }

    /// The events that made room for newer ones, or were damaged.
    pub fn events_lost(&self) -> u64 {
        self.chunks.last().map_or(0, end_of).saturating_sub(self.events())
    }
}

/// How many events the stream had after this chunk.
fn end_of(chunk: &Chunk) -> u64 {
    chunk.header.first_event.saturating_add(chunk.header.commit.events() as u64)
}

/// What a [`Cursor`] finds next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// An event or a note.
    Entry(Entry),
    /// Chunks are missing here, which held this many events. Notes may be missing even if that is 0.
    Gap(u64),
}

/// Consecutive steps of a stream.
#[derive(Default)]
pub(crate) struct Batch {
    /// The libc events, which are nearly all.
    pub events: Vec<HostEvent>,
    /// The other steps, each with the number of those events before it.
    pub others: VecDeque<(usize, Step)>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.others.is_empty()
    }
}

/// An iterator over a stream. It holds one chunk in memory.
pub struct Cursor<'a> {
    bytes: Option<Arc<Bytes>>,
    unread: &'a [Chunk],
    columns: Columns,
    decoder: Box<Decoder>,
    position: u64,
    next_sequence: u32,
    /// Whether something was skipped that no gap has told of yet.
    skipped: bool,
    end: u64,
    /// Spares an allocation at each step.
    spare: Batch,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(bytes: Option<Arc<Bytes>>, stream: &'a Stream, event: u64) -> Self {
        let passed = stream.chunks.partition_point(|chunk| event > 0 && chunk.header.first_event <= event);
        let start = passed.checked_sub(1).map(|place| stream.chunks[place].header);
        Self {
            bytes,
            unread: &stream.chunks[passed.saturating_sub(1)..],
            columns: Columns::default(),
            decoder: Box::default(),
            position: start.map_or(0, |header| header.first_event),
            next_sequence: start.map_or(0, |header| header.sequence),
            skipped: false,
            end: 0,
            spare: Batch::default(),
        }
    }

    /// How many events the stream had before the next one, lost ones included.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Replaces the batch's steps with about `most` new ones, or with none at the end.
    #[inline(never)]
    pub(crate) fn refill(&mut self, batch: &mut Batch, most: usize) {
        batch.events.clear();
        batch.others.clear();
        // Other steps take more room.
        while batch.events.len() + 4 * batch.others.len() < most {
            match self.decoder.next(&self.columns.body, &self.columns.heads) {
                Ok(Some(Entry::Host(event))) => {
                    batch.events.push(event);
                    self.position = self.position.wrapping_add(1);
                }
                Ok(Some(Entry::Note(note))) => {
                    batch.others.push_back((batch.events.len(), Step::Entry(Entry::Note(note))));
                    self.position = self.position.wrapping_add(matches!(note, Note::Cuda(_)).into());
                }
                Ok(None) if self.has_ended() => break,
                end => {
                    self.skipped |= end.is_err();
                    batch.others.extend(self.load_next().map(|gap| (batch.events.len(), gap)));
                }
            }
        }
    }

    fn has_ended(&self) -> bool {
        self.unread.is_empty() && self.columns.heads.is_empty()
    }

    fn drop_chunk(&mut self) {
        self.columns.heads.clear();
        *self.decoder = Decoder::default();
    }

    fn gap_until(&mut self, event: u64) -> Step {
        let lost = event.saturating_sub(self.position);
        (self.position, self.skipped) = (self.position.max(event), false);
        Step::Gap(lost)
    }

    /// Loads the next intact chunk. Returns the gap before it, if there is one.
    #[cold]
    fn load_next(&mut self) -> Option<Step> {
        while let Some(chunk) = self.unread.split_off_first() {
            self.drop_chunk();
            // A damaged header may claim anything, so it counts only for the events that it holds itself.
            if self.bytes.as_ref().is_none_or(|bytes| self.columns.load(bytes, chunk).is_err()) {
                self.end = self.end.max(self.position).saturating_add(chunk.header.commit.events() as u64);
                self.skipped = true;
                continue;
            }
            let follows = chunk.header.sequence == self.next_sequence && chunk.header.first_event == self.position;
            (self.next_sequence, self.end) = (chunk.header.sequence.wrapping_add(1), end_of(chunk));
            return (self.skipped || !follows).then(|| self.gap_until(chunk.header.first_event));
        }
        self.drop_chunk();
        self.skipped.then(|| self.gap_until(self.end))
    }
}

impl Iterator for Cursor<'_> {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        let mut one = std::mem::take(&mut self.spare);
        self.refill(&mut one, 1);
        let event = one.events.pop().map(|event| Step::Entry(Entry::Host(event)));
        let step = event.or_else(|| Some(one.others.pop_front()?.1));
        self.spare = one;
        step
    }
}
