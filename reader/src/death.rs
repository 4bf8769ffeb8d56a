//! Records a crash that only the process's parent saw. The kernel runs no handler for a fault whose signal
//! is blocked, so the library cannot.

use std::io;
use std::os::unix::fs::FileExt;

use cutrace_format::chunk::ChunkKind;
use cutrace_format::event::{Entry, Note};
use cutrace_format::finding::{Detail, Detection, Finding, Kind, Outcome, Position, Signal, signal_name};
use cutrace_format::header::{HEADER_BYTES, Header};
use cutrace_format::record::Record;

use crate::pack::open_in_place;
use crate::trace::{Ending, Packer, Step, Trace};

/// No writer in the process has this stream.
const STREAM: u32 = u32::MAX;

/// The thread that crashed is not known, so this is the one that made a call last.
fn crash(trace: &Trace, signal: i32) -> Finding {
    let last_ticks = trace.streams().iter().filter_map(|stream| {
        let event = stream.events() + stream.events_lost();
        let ticks = trace.cursor_near(stream, event.saturating_sub(1)).filter_map(|step| match step {
            Step::Entry(Entry::Note(Note::Tick(tick))) => Some(tick),
            _ => None,
        });
        Some((ticks.last()?, Position { stream: stream.id(), event }))
    });
    let latest = last_ticks.max_by_key(|(tick, _)| (tick.epoch, tick.micros));
    let (thread, micros, position) = latest.map(|(tick, at)| (tick.thread, tick.micros, at)).unwrap_or_default();
    Finding {
        kind: Kind::Crash,
        detection: Detection::Signal,
        outcome: Outcome::Fatal,
        details: vec![Detail::Signal(Signal { number: signal, ..Signal::default() })],
        thread,
        micros,
        position,
        ..Finding::default()
    }
}

/// Adds the crash to the packed trace of a process that died of `signal`, unless that is no crash or the
/// trace has it. Returns whether the file has changed.
pub fn record(trace: &Trace, signal: i32) -> io::Result<bool> {
    let records = trace.records();
    let is_fatal = records.findings.iter().any(|recorded| recorded.finding.detection == Detection::Signal);
    if signal_name(signal).is_none() || is_fatal || matches!(records.ending, Some(Ending::Killed(_))) {
        return Ok(false);
    }
    let (file, mut start) = (open_in_place(trace.path())?, [0; HEADER_BYTES]);
    file.read_exact_at(&mut start, 0)?;
    let Some(header) = Header::parse(&start).ok().filter(Header::is_packed) else { return Ok(false) };
    let added = [Record::Finding(Box::new(crash(trace, signal))), Record::Killed(signal)];
    let chunk = Packer::default().pack_records(ChunkKind::Essentials, STREAM, added.iter().map(Record::to_bytes));
    // A packed trace's limit is its length.
    file.write_all_at(&chunk, header.archive_limit)?;
    let longer = Header { archive_limit: header.archive_limit + chunk.len() as u64, ..header };
    file.write_all_at(&longer.to_bytes_for(trace.architecture()), 0)?;
    Ok(true)
}
