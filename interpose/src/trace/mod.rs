//! Writing the trace: events into the ring, and records that are kept for good.

pub mod call;
pub mod clock;
mod create;
pub mod epoch;
pub mod events;
pub mod file;
pub mod records;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use cutrace_format::record::{Fork, Record};

use crate::process::{config, identity};
use crate::sys::stderr;
use file::TraceFile;

static CURRENT: AtomicPtr<TraceFile> = AtomicPtr::new(std::ptr::null_mut());
static GENERATION: AtomicU32 = AtomicU32::new(1);

/// `None` when the process has no trace; the checks carry on without one.
pub fn current() -> Option<&'static TraceFile> {
    // SAFETY: a trace is never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// Changes when a forked child leaves its parent's trace, so that definitions are written again.
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Starts this process image's trace.
pub fn open(fork: Option<Fork>) {
    clock::start();
    let Some(folder) = config::output_folder() else { return };
    match create::create(folder) {
        Ok(file) => CURRENT.store(Box::into_raw(Box::new(file)), Release),
        // The child of a process without a trace would only repeat its warning.
        Err(_) if fork.is_some_and(|fork| fork.parent_trace == 0) => return,
        Err(error) => {
            let folder = stderr::printable(folder);
            return stderr::warn(format_args!(
                "cannot write a trace in {folder}: {error}; the checks carry on, and findings go to stderr"
            ));
        }
    }
    records::append(&Record::Process(Box::new(identity::describe(fork))));
    records::repeat_caveats();
}

/// Deals with a SIGBUS. Somebody may have cut the file short, or its file system broken a promise of space.
/// Returns whether the address is the trace's, which is then given up.
pub fn abandon_if_at(address: usize) -> bool {
    // Other threads may fault before the first has finished.
    static ABANDONED: AtomicPtr<TraceFile> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: a trace is never freed.
    let file = current().or(unsafe { ABANDONED.load(Acquire).as_ref() });
    let Some(file) = file.filter(|file| file.mappings().any(|mapping| mapping.contains(&address))) else {
        return false;
    };
    ABANDONED.store(std::ptr::from_ref(file).cast_mut(), Release);
    if !CURRENT.swap(std::ptr::null_mut(), AcqRel).is_null() {
        let path = stderr::printable(&file.path);
        stderr::warn(format_args!("{path} can no longer be written; the checks carry on, and findings go to stderr"));
    }
    file.blank_out()
}

/// In a forked child, lets go of the parent's trace and returns it.
pub fn leave() -> Option<&'static TraceFile> {
    let parents = current();
    CURRENT.store(std::ptr::null_mut(), Release);
    GENERATION.fetch_add(1, Relaxed);
    parents
}
