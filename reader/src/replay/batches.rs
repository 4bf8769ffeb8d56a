//! A stream's steps, decoded ahead of their replay: for a long stream, on a thread of its own.

use std::thread::{Builder, Scope};

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::trace::{Batch, Cursor, Stream, Trace};

/// A process may have thousands of streams, and each holds a batch.
const SMALL_BATCH: usize = 256;
/// A core that has gone idle can take milliseconds to wake in a virtual machine, and the batches
/// must last that long.
const LARGE_BATCH: usize = 32 << 10;
const BATCHES_AHEAD: usize = 4;
const FEWEST_EVENTS_FOR_A_THREAD: u64 = 100_000;
/// A stream gets a thread only if it has one in this many of its process's events.
const MOST_THREADS: u64 = 8;

pub(super) enum Batches<'a> {
    Here(Cursor<'a>),
    Ahead { full: Receiver<Batch>, used: Sender<Batch> },
}

impl<'a> Batches<'a> {
    /// One for each of the trace's streams. A thread ends when its batches are dropped.
    pub fn of_streams<'scope>(trace: &'a Trace, scope: &'scope Scope<'scope, '_>) -> Vec<Self>
    where
        'a: 'scope,
    {
        let fewest = FEWEST_EVENTS_FOR_A_THREAD.max(trace.events() / MOST_THREADS);
        let batches = |stream: &'a Stream| {
            if stream.events() >= fewest
                && let Ok(ahead) = Self::ahead(trace.cursor(stream), scope)
            {
                return ahead;
            }
            Self::Here(trace.cursor(stream))
        };
        trace.streams().iter().map(batches).collect()
    }

    fn ahead<'scope>(mut cursor: Cursor<'a>, scope: &'scope Scope<'scope, '_>) -> std::io::Result<Self>
    where
        'a: 'scope,
    {
        // The same few batches go round, which bounds both queues.
        let (decoded, full) = unbounded();
        let (used, to_fill) = unbounded();
        let decode = move || {
            let fresh = std::iter::repeat_with(Batch::default).take(BATCHES_AHEAD);
            for mut batch in fresh.chain(to_fill) {
                cursor.refill(&mut batch, LARGE_BATCH);
                if batch.is_empty() || decoded.send(batch).is_err() {
                    break;
                }
            }
        };
        Builder::new().name("decoder".into()).spawn_scoped(scope, decode)?;
        Ok(Self::Ahead { full, used })
    }

    /// Replaces `batch` with the next one, which is empty at the end.
    pub fn refill(&mut self, batch: &mut Batch) {
        match self {
            Self::Here(cursor) => cursor.refill(batch, SMALL_BATCH),
            Self::Ahead { full, used } => {
                let next = full.recv().unwrap_or_default();
                used.send(std::mem::replace(batch, next)).ok();
            }
        }
    }
}
