//! Appends records. A thread borrows whichever of a few logs is idle, so nobody waits.

#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU64;

use cutrace_format::chunk::{CHUNK_BYTES, CHUNK_HEADER_BYTES, CONTENT_BYTES, ChunkHeader, ChunkKind};
use cutrace_format::extension::{self, Extension};
use cutrace_format::record::Record;

use super::file::{Claim, TraceFile};
use super::slot::RecordSlot;
use crate::arch::PAGE;
use crate::env::caveats::Limit;
use crate::sys::lock::Lock;

/// More threads than this are hardly ever inside [`append`] at once.
const LOGS: usize = 64;
const SWEEPS_FOR_AN_IDLE_LOG: usize = 1000;
/// Essentials keep this much secured ahead, so that a finding still fits once the disk is full.
const SECURED_AHEAD: usize = 2048;

#[derive(Default)]
struct Log {
    slot: Option<RecordSlot>,
    chunks: u32,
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
        let slot = file.claim(if kind == ChunkKind::Essentials { Claim::Essentials } else { Claim::Definitions })?;
        let slot = RecordSlot::open(slot, &ChunkHeader::open(kind, stream, self.chunks, 0));
        *self = Self { slot: Some(slot), chunks: self.chunks + 1, secured: PAGE };
        Some(())
    }

    fn append(&mut self, file: &TraceFile, kind: ChunkKind, stream: u32, bytes: &[u8]) -> Option<&'static AtomicU64> {
        if self.slot.as_ref().is_none_or(|slot| slot.used() + bytes.len() > CONTENT_BYTES) {
            self.start_chunk(file, kind, stream)?;
        }
        let records = self.slot.as_mut()?;
        let end = CHUNK_HEADER_BYTES + records.used() + bytes.len();
        let ahead = if kind == ChunkKind::Essentials { SECURED_AHEAD } else { 0 };
        // Once a log has filled a chunk, one call for the next whole chunk is cheaper than one for each page.
        let wanted = if self.chunks > 1 { CHUNK_BYTES } else { (end + ahead).next_multiple_of(PAGE).min(CHUNK_BYTES) };
        if wanted > self.secured && file.secure(records.slot(), self.secured..wanted) {
            self.secured = wanted;
        }
        if end <= self.secured { records.append(bytes) } else { None }
    }
}

/// Appends a framed record, without allocating or waiting. An essential one's repeat count is the word returned.
pub fn append_framed(kind: ChunkKind, bytes: &[u8]) -> Option<&'static AtomicU64> {
    if kind == ChunkKind::Essentials {
        super::publish();
    }
    write(kind, bytes)
}

/// Appends the framed record of the process or of a module. Those alone are not worth a file.
pub fn introduce(bytes: &[u8]) {
    write(ChunkKind::Essentials, bytes);
}

fn write(kind: ChunkKind, bytes: &[u8]) -> Option<&'static AtomicU64> {
    let file = super::current().filter(|_| bytes.len() <= CONTENT_BYTES)?;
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
