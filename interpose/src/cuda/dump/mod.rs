//! The driver's core dump, which says where any kernel faulted.
//!
//! Asking for dumps changes how a fault arrives:
//!
//! ```text
//! fault -> the file appears -> it is written -> queued work goes on, waits succeed -> calls return an error
//! ```
//!
//! So the hooks look for the file, and once it is there they wait for the error and give it to the program at once.
//! What kernels do after the fault is not reported. [`settings`] asks for dumps, [`writer`] keeps their library alive,
//! and [`blame`] finds the launch.

pub mod blame;
pub(super) mod calls;
pub mod settings;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use cutrace_kernels::{Exception, Fault};

use super::twins::strays;
use super::types::{NOT_READY, SUCCESS, Status};
use super::zones::CheckedStream;
use super::{driver, fault, state, sync};
use crate::sys::file::{self, File};
use crate::sys::lock::Lock;
use crate::sys::spare_stack;
use crate::trace::clock;

const ASSERTION_FAILED: Status = 710;
const LAUNCH_FAILED: Status = 719;
/// Writing a dump takes far longer than this many nanoseconds, so one that has ended was there at the last look.
const BETWEEN_LOOKS: u64 = 4_000_000;
/// The dump of a full and busy device has taken half a minute.
const PATIENCE: u64 = 180_000_000_000;
const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 500_000 };
/// Parts of the names of the calls that return a context's fault.
const PASS_FAULTS_ON: [&str; 9] =
    ["Synchronize", "Query", "Memcpy", "Memset", "Alloc", "Malloc", "Free", "Launch", "Event"];

static LAST_LOOK: AtomicU64 = AtomicU64::new(0);
/// A dump was seen, and no context has ended since.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static FAULT: Lock<Option<Arc<Fault>>> = Lock::new(None);

fn now() -> u64 {
    clock::nanoseconds(libc::CLOCK_MONOTONIC)
}

/// What the hooked call of this name would have returned without dumps.
#[inline]
pub fn correct(call: &str, status: Status) -> Status {
    let Some(path) = settings::path() else { return status };
    if (status == SUCCESS || status == NOT_READY) && has_begun(path) {
        return late_error(call).unwrap_or(status);
    }
    status
}

/// Reports a fault whose dump has begun, before its context or the process ends.
pub fn notice_any() {
    correct("", SUCCESS);
}

fn has_begun(path: &[u8]) -> bool {
    let time = now();
    if time.saturating_sub(LAST_LOOK.load(Relaxed)) >= BETWEEN_LOOKS {
        if file::exists(path) {
            HAS_BEGUN.store(true, SeqCst);
        } else {
            LAST_LOOK.store(time, Relaxed);
        }
    }
    HAS_BEGUN.load(SeqCst)
}

#[cold]
fn late_error(call: &str) -> Option<Status> {
    let streams: Vec<_> = sync::contexts().into_iter().filter_map(CheckedStream::private).collect();
    let error_of = |stream: &CheckedStream| driver::aside(stream.context, || driver::query(stream.handle)).err();
    let deadline = now() + PATIENCE;
    while !streams.is_empty() && now() < deadline {
        if let Some(error) = streams.iter().filter_map(error_of).find(|error| *error != NOT_READY) {
            fault::notice(error);
            return Some(error)
                .filter(|error| fault::is_fault(*error) && PASS_FAULTS_ON.iter().any(|part| call.contains(part)));
        }
        crate::sys::wait(&AtomicU32::new(0), 0, Some(&NAP));
    }
    read();
    forget();
    None
}

/// Looks at a path that the process is about to use. `read` gives the path, which has `length` bytes.
#[inline]
pub fn notice_path(length: usize, read: impl FnOnce() -> Vec<u8>) {
    if let Some(path) = settings::path().filter(|path| path.len() == length)
        && read() == path
    {
        before_writing(path);
    }
}

/// On the driver's thread, which may hold any of its locks. What goes on after one dump can cause another.
#[cold]
fn before_writing(path: &[u8]) {
    if file::exists(path) {
        parse(path);
    } else if !HAS_BEGUN.load(SeqCst) {
        blame::note_progress();
        strays::close();
        spare_stack::run(&mut writer::delay_its_frees);
    }
}

fn parse(path: &[u8]) -> Option<Arc<Fault>> {
    let mut known = FAULT.lock()?;
    if let Ok(dump) = File::open(path, libc::O_RDONLY | libc::O_NOFOLLOW) {
        HAS_BEGUN.store(true, SeqCst);
        if known.is_none()
            && let Ok(dump) = dump.map_for_reading()
        {
            *known = spare_stack::run_large(|| Fault::read(dump.bytes())).ok().map(Arc::new);
        }
    }
    known.clone()
}

/// What the first dump says of the fault that has ended a context. The file is removed.
pub fn read() -> Option<Arc<Fault>> {
    let path = settings::path()?;
    let fault = parse(path);
    let _ = file::remove(path);
    fault
}

/// With dumps, the driver takes a failed assertion for any other trap.
pub fn true_error(error: Status) -> Status {
    let is_assertion =
        error == LAUNCH_FAILED && read().is_some_and(|fault| fault.exception == Exception::FAILED_ASSERTION);
    if is_assertion { ASSERTION_FAILED } else { error }
}

/// After a context has ended, and its fault with it.
pub fn forget() {
    if !state::is_abandoned()
        && let Some(mut known) = FAULT.lock()
    {
        *known = None;
        HAS_BEGUN.store(false, SeqCst);
        blame::forget();
        strays::reopen();
    }
}
