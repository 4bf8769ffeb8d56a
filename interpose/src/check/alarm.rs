//! A finding's second road to `cutrace run`, for when its trace is missing, full or removed.
//!
//! A datagram needs no disk and no permission, and its socket is open only for that moment. It holds all that
//! a report needs, and `cutrace run` drops it if the trace turns out to have the finding.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension;
use cutrace_format::finding::{Detail, Finding};
use cutrace_format::header::Header;
use cutrace_format::record::{Frame, Record};
use cutrace_format::ring::Counters;
use cutrace_format::variables::sandbox_suffix;

use crate::arch::ARCHITECTURE;
use crate::env::{config, process};
use crate::loader::modules;
use crate::sys::file::File;
use crate::sys::{self, Errno};
use crate::trace;
use crate::unwind::python::lines;

/// A socket may queue as few as ten datagrams, so a full queue gets this long to drain.
const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const MOST_NAPS: usize = 1000;
/// A datagram must fit its socket's buffer.
const MOST_LINE_BYTES: usize = 64 << 10;

/// A `cutrace run` that is stopped holds the program up only once.
static HAS_WAITED_IN_VAIN: AtomicBool = AtomicBool::new(false);

/// The frames of all of a finding's stacks, its own first.
pub fn frames_of(finding: &Finding) -> impl Iterator<Item = Frame> {
    let arguments = finding.details.iter().filter_map(|detail| match detail {
        Detail::Argument { object, .. } => Some(object),
        _ => None,
    });
    let histories = finding.object.iter().chain(arguments).flat_map(|object| [&object.allocated, &object.freed]);
    [&finding.stack].into_iter().chain(histories).flatten().copied()
}

/// The framed records of the modules and the Python lines that a finding's frames lie in.
pub fn code_of(finding: &Finding) -> Vec<u8> {
    let (mut framed, mut seen) = (Vec::new(), BTreeSet::new());
    for line in frames_of(finding).filter(|frame| seen.insert(frame.address)).filter_map(lines::of) {
        if framed.len() < MOST_LINE_BYTES {
            framed.extend(extension::alone(ChunkKind::Essentials, &line.definition()));
        }
    }
    let ids: BTreeSet<_> = frames_of(finding).map(|frame| frame.module).collect();
    let modules = ids.into_iter().filter_map(modules::by_id);
    framed.extend(modules.flat_map(|module| Record::Module(module.record.clone()).to_bytes()));
    framed
}

/// A filter that came through an exec cannot be read, and a spare copy is not worth being killed for.
fn may_have_unknown_filter(socket_name: &[u8]) -> bool {
    let status = File::open(b"/proc/self/status", libc::O_RDONLY).and_then(|file| file.read_all());
    status.is_ok_and(|status| !socket_name.ends_with(sandbox_suffix(&status).as_bytes()))
}

/// Sends framed `records`, and says that the process has had this many `findings`. Returns whether they arrived.
pub fn raise(records: &[&[u8]], findings: u64, is_only_road: bool) -> bool {
    let alarm = config::get().alarm;
    let Some(colon) = alarm.iter().position(|byte| *byte == b':') else { return false };
    let (name, password) = (&alarm[..colon], &alarm[colon + 1..]);
    let Some(introduction) = trace::introduction().filter(|_| config::collector() != 0) else { return false };
    if !is_only_road && may_have_unknown_filter(name) {
        return false;
    }

    let without_trace = Header { trace_id: introduction.trace_id, pid: process::id(), ..Header::default() };
    let header = trace::current().map_or(without_trace, |file| file.header).to_bytes_for(ARCHITECTURE);
    let counters = Counters { findings, ..Counters::default() }.to_bytes();
    let datagram = [&[password, &header, &counters, &introduction.record], records].concat().concat();
    for _ in 0..MOST_NAPS {
        match File::send_datagram(name, &datagram) {
            Err(Errno(libc::EAGAIN)) if is_only_road && !HAS_WAITED_IN_VAIN.load(Relaxed) => {
                sys::wait(&AtomicU32::new(0), 0, Some(&NAP));
            }
            sent => return sent.is_ok(),
        }
    }
    HAS_WAITED_IN_VAIN.store(true, Relaxed);
    false
}
