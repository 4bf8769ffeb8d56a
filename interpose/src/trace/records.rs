//! Appends records. A thread borrows whichever of a few logs is idle, so nobody waits.

use std::sync::atomic::AtomicU64;

use cutrace_format::chunk::{CHUNK_BYTES, CHUNK_HEADER_BYTES, CONTENT_BYTES, ChunkHeader, ChunkKind, Commit};
use cutrace_format::extension::{self, Extension};
use cutrace_format::record::{COUNT_OFFSET, Record};

use super::file::{ChunkSlot, TraceFile};
use crate::arch::PAGE;
use crate::env::caveats::Limit;
use crate::sys::lock::Lock;

/// More threads than this are hardly ever inside [`append`] at once.
const LOGS: usize = 64;
const SWEEPS_FOR_AN_IDLE_LOG: usize = 1000;
/// Essentials keep this much secured ahead, so that a finding still fits once the disk is full.
const SECURED_AHEAD: usize = 2048;

/// How many slots must be left for essentials when one is claimed for anything else.
pub fn essential_reserve(file: &TraceFile) -> u32 {
    (file.header.slots - file.header.event_slots) / 4
}

#[derive(Default)]
struct Log {
    slot: Option<ChunkSlot>,
    chunks: u32,
    used: usize,
    secured: usize,
}

pub struct Logs {
    definitions: Vec<Lock<Log>>,
    essentials: Vec<Lock<Log>>,
}

impl Logs {
    pub fn new() -> Self {
        let logs = || (0..LOGS).map(|_| Lock::new(Log::default())).collect();
        Self { definitions: logs(), essentials: logs() }
    }
}

impl Log {
    fn start_chunk(&mut self, file: &TraceFile, kind: ChunkKind, stream: u32) -> Option<()> {
        if file.is_out_of_space() && kind != ChunkKind::Essentials {
            return None;
        }
        let reserve = if kind == ChunkKind::Essentials { 0 } else { essential_reserve(file) };
        let mut slot = file.slot(file.ring().claim_pinned(reserve, |index| file.secure_new(index))?)?;
        slot.open(&ChunkHeader::open(kind, stream, self.chunks, 0));
        *self = Self { slot: Some(slot), chunks: self.chunks + 1, used: 0, secured: PAGE };
        Some(())
    }

    /// Returns the record's address.
    fn append(&mut self, file: &TraceFile, kind: ChunkKind, stream: u32, bytes: &[u8]) -> Option<usize> {
        if self.slot.is_none() || self.used + bytes.len() > CONTENT_BYTES {
            self.start_chunk(file, kind, stream)?;
        }
        let (slot, end) = (self.slot.as_mut()?, self.used + bytes.len());
        let ahead = if kind == ChunkKind::Essentials { SECURED_AHEAD } else { 0 };
        // Once a log has filled a chunk, one call for the next whole chunk is cheaper than one for each page.
        let wanted = if self.chunks > 1 {
            CHUNK_BYTES
        } else {
            (CHUNK_HEADER_BYTES + end + ahead).next_multiple_of(PAGE).min(CHUNK_BYTES)
        };
        if wanted > self.secured && file.secure(slot.bytes(self.secured..wanted)) {
            self.secured = wanted;
        }
        let place = slot.content().get_mut(self.used..end).filter(|_| CHUNK_HEADER_BYTES + end <= self.secured)?;
        place.copy_from_slice(bytes);
        let address = place.as_ptr() as usize;
        self.used = end;
        slot.publish(Commit::new(end, 0, 0));
        Some(address)
    }
}

/// Returns the address of the framed record.
fn append_framed(kind: ChunkKind, bytes: &[u8]) -> Option<usize> {
    let file = super::current()?;
    if bytes.len() > CONTENT_BYTES {
        return None;
    }
    let logs = if kind == ChunkKind::Essentials { &file.logs.essentials } else { &file.logs.definitions };
    let mut attempts = logs.iter().zip(0..).cycle().take(LOGS * SWEEPS_FOR_AN_IDLE_LOG);
    let (mut log, stream) = attempts.find_map(|(log, stream)| Some((log.try_lock()?, stream)))?;
    log.append(file, kind, stream, bytes)
}

/// Returns whether the record is in the trace.
pub fn append(record: &Record) -> bool {
    append_extended(record, &[])
}

pub fn append_extended(record: &Record, extensions: &[Extension]) -> bool {
    append_framed(record.chunk_kind(), &extension::extended(record, extensions)).is_some()
}

/// Appends an extension that adds to no record.
pub fn append_alone(kind: ChunkKind, extension: &Extension) -> bool {
    append_framed(kind, &extension::alone(kind, extension)).is_some()
}

pub fn append_limit(limit: &Limit) {
    match limit {
        Limit::Known(caveat) => append(&Record::Caveat(caveat.clone())),
        Limit::Sentence { text, .. } => append_alone(ChunkKind::Essentials, &Extension::Caveat(text.clone())),
    };
}

/// Appends an essential record and returns its repeat count, which lives in the file.
pub fn append_counted(record: &Record, extensions: &[Extension]) -> Option<&'static AtomicU64> {
    if record.chunk_kind() != ChunkKind::Essentials {
        return None;
    }
    let address = append_framed(ChunkKind::Essentials, &extension::extended(record, extensions))?;
    // SAFETY: an aligned word of a pinned slot, which its log never writes again.
    Some(unsafe { AtomicU64::from_ptr((address + COUNT_OFFSET) as *mut u64) })
}
