//! Which allocation sites get guard pages. `--guard-from` reads them from an earlier trace's findings.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::OnceLock;

use cutrace_format::chunk::{CHUNK_HEADER_BYTES, ChunkHeader, ChunkKind};
use cutrace_format::finding::{Detail, Kind};
use cutrace_format::header::{CONTROL_OFFSET, Header, STATES_OFFSET};
use cutrace_format::record::{self, Frame, Parsed, Record};
use cutrace_format::ring::Counters;
use cutrace_format::{EXTENSION, StackId};

use crate::env::config;
use crate::heap::guard::Edge;
use crate::loader::modules;
use crate::sys::file::{self, File};
use crate::sys::stderr;
use crate::sys::table::mix;
use crate::thread::state::{self, ThreadState};
use crate::unwind::intern;

/// Enough frames to see through an allocation wrapper or two, and few enough to be the same in every run.
const FINGERPRINT_FRAMES: usize = 4;

static NAMED: OnceLock<BTreeMap<u64, Edge>> = OnceLock::new();

/// The same in every run of one build.
pub fn hash_of(frames: &[Frame]) -> u64 {
    let add = |hash, frame: &Frame| {
        modules::by_id(frame.module).map_or(hash, |module| mix(hash ^ module.fingerprint(), frame.address))
    };
    frames.iter().fold(0, add)
}

pub fn fingerprint_of(frames: &[Frame]) -> u64 {
    hash_of(&frames[..frames.len().min(FINGERPRINT_FRAMES)])
}

pub fn fingerprint(stack: StackId) -> u64 {
    fingerprint_of(&intern::frames(stack))
}

pub fn is_active() -> bool {
    config::options().guard || NAMED.get().is_some_and(|named| !named.is_empty())
}

pub fn named_edge(stack: StackId) -> Option<Edge> {
    NAMED.get()?.get(&fingerprint(stack)).copied()
}

/// The edge at which the blocks of this stack are to be guarded, if any.
pub fn edge(state: &mut ThreadState, stack: StackId) -> Option<Edge> {
    if !is_active() {
        return None;
    }
    let key = u64::from(stack) + 1;
    if NAMED.get().is_some() && state.guard_edges.get(key).is_none() {
        state.guard_edges.insert(key, named_edge(stack));
    }
    match state.guard_edges.get(key) {
        Some(Some(named)) => Some(*named),
        _ if config::options().guard => Some(Edge::End),
        _ => None,
    }
}

pub fn start() {
    if let Some(path) = &config::options().guard_from {
        let mut named = BTreeMap::new();
        match read(path, &mut named) {
            Err(error) => stderr::warn(format_args!("cannot guard from {}: {error}", stderr::printable(path))),
            Ok(()) if named.is_empty() => {
                stderr::warn(format_args!("{} names no allocation site to guard", stderr::printable(path)))
            }
            Ok(()) => {}
        }
        let _ = NAMED.set(named);
    }
    if is_active() {
        state::forgo_quick_allocation();
    }
}

fn read(path: &[u8], named: &mut BTreeMap<u64, Edge>) -> Result<(), String> {
    let file = File::open(path, libc::O_RDONLY).map_err(|error| error.to_string())?;
    let Ok(names) = file.names() else { return read_trace(&file, named) };
    let traces = names.iter().filter(|name| name.ends_with(format!(".{EXTENSION}").as_bytes()));
    // The folder may be this run's own as well, with traces that are being created.
    traces.for_each(|name| {
        _ = File::open(&file::join(path, name), libc::O_RDONLY).map(|trace| read_trace(&trace, named))
    });
    Ok(())
}

fn read_trace(file: &File, named: &mut BTreeMap<u64, Edge>) -> Result<(), String> {
    let bytes_at = |offset, length| {
        let mut bytes = vec![0; length];
        let count = file.read_at(&mut bytes, offset).unwrap_or(0);
        bytes.truncate(count);
        bytes
    };
    let start = bytes_at(0, STATES_OFFSET);
    let header = Header::parse(&start).map_err(|error| error.to_string())?;
    let used = start[CONTROL_OFFSET..]
        .first_chunk()
        .map_or(0, |counters| Counters::parse(counters).slots_used.min(header.slots));
    let chunk_at = |offset| ChunkHeader::parse(&bytes_at(offset, CHUNK_HEADER_BYTES)).map(|chunk| (offset, chunk));
    let in_slots = (0..used).filter_map(|slot| chunk_at(header.slot_offset(slot)));
    let first_stored = chunk_at(header.archive_offset()).filter(|_| header.is_packed());
    let stored = std::iter::successors(first_stored, |(offset, chunk)| chunk_at(offset + chunk.stored_bytes() as u64));
    for (offset, chunk) in in_slots.chain(stored).filter(|(_, chunk)| chunk.kind == ChunkKind::Essentials) {
        for parsed in
            record::records(chunk.kind, &bytes_at(offset + CHUNK_HEADER_BYTES as u64, chunk.commit.body_bytes()))
        {
            let Parsed::Intact { record: Record::Finding(finding), .. } = parsed else { continue };
            let edge = if finding.kind == Kind::Underflow { Edge::Start } else { Edge::ExactEnd };
            let fingerprints = finding
                .details
                .iter()
                .filter_map(|detail| if let Detail::Fingerprint(site) = detail { Some(*site) } else { None });
            named.extend(fingerprints.filter(|_| finding.kind != Kind::Leak).map(|site| (site, edge)));
        }
    }
    Ok(())
}
