//! A stream's steps, decoded ahead of their replay: for a long stream, on a thread of its own.

use std::thread::{Builder, Scope};

use crossbeam_channel::{Receiver, bounded};

use crate::trace::{Batch, Cursor, Stream, Trace};

/// A process may have thousands of streams, and each holds a batch.
const SMALL_BATCH: usize = 256;
/// Waking a thread costs as much as decoding some hundred events.
const LARGE_BATCH: usize = 4000;
const BATCHES_AHEAD: usize = 8;
const FEWEST_EVENTS_FOR_A_THREAD: u64 = 100_000;
/// A stream gets a thread only if it has one in this many of its process's events.
const MOST_THREADS: u64 = 8;

pub(super) enum Batches<'a> {
    Here(Cursor<'a>),
    Ahead(Receiver<Batch>),
}

impl<'a> Batches<'a> {
    /// One for each of the trace's streams. A thread ends when its batches are dropped.
    pub fn of_streams<'scope>(trace: &'a Trace, scope: &'scope Scope<'scope, '_>) -> Vec<Self>
    where
        'a: 'scope,
    {
        let fewest = FEWEST_EVENTS_FOR_A_THREAD.max(trace.events() / MOST_THREADS);
        let ahead = |stream: &'a Stream| {
            let ((sender, receiver), mut cursor) = (bounded(BATCHES_AHEAD), trace.cursor(stream));
            let decode = move || {
                let batches = std::iter::repeat_with(|| cursor.read_batch(LARGE_BATCH));
                batches.take_while(|batch| !batch.is_empty()).try_for_each(|batch| sender.send(batch)).ok();
            };
            Builder::new().name("decoder".into()).spawn_scoped(scope, decode).ok().map(|_| Self::Ahead(receiver))
        };
        let batches = |stream: &'a Stream| {
            Some(stream)
                .filter(|stream| stream.events() >= fewest)
                .and_then(ahead)
                .unwrap_or_else(|| Self::Here(trace.cursor(stream)))
        };
        trace.streams().iter().map(batches).collect()
    }

    /// An empty one at the end.
    pub fn next(&mut self) -> Batch {
        match self {
            Self::Here(cursor) => cursor.read_batch(SMALL_BATCH),
            Self::Ahead(receiver) => receiver.recv().unwrap_or_default(),
        }
    }
}
