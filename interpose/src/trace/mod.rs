//! Writing the trace: events into the ring, and records that are kept for good.

pub mod call;
pub mod clock;
mod create;
pub mod events;
pub mod file;
pub mod records;
pub mod shelf;
pub mod turnover;

use cutrace_format::record::{Fork, Process, Record};

use crate::env::{caveats, config, generation, process};
use crate::sys::zeroed::Lasting;
use crate::sys::{self, stderr};
use file::TraceFile;

static CURRENT: Lasting<TraceFile> = Lasting::empty();

/// `None` when the process has no trace; the checks carry on without one.
pub fn current() -> Option<&'static TraceFile> {
    CURRENT.get()
}

/// Starts this process image's trace.
pub fn open(fork: Option<Fork>) {
    clock::start();
    let Some(folder) = config::output_folder() else { return };
    match create::create(folder) {
        Ok(file) => CURRENT.set(Some(Box::leak(Box::new(file)))),
        // The child of a process without a trace would only repeat its warning.
        Err(_) if fork.is_some_and(|fork| fork.parent_trace == 0) => return,
        Err(error) => {
            let folder = stderr::printable(folder);
            return stderr::warn(format_args!(
                "cannot write a trace in {folder}: {error}; the checks carry on, and findings go to stderr"
            ));
        }
    }
    records::append_extended(&Record::Process(Box::new(describe_process(fork))), &config::get().settings);
    caveats::record_with(records::append_limit);
}

fn describe_process(fork: Option<Fork>) -> Process {
    let config = config::get();
    Process {
        pid: sys::process_id().unwrap_or(0),
        parent: if fork.is_some() { process::parent_id() } else { sys::parent_id() },
        command: config.command.clone(),
        directory: sys::file::working_directory().unwrap_or_default(),
        host: sys::host_name(),
        rank: config.rank,
        started: clock::nanoseconds(libc::CLOCK_REALTIME) / 1000,
        fork,
        options: config.options.clone(),
    }
}

/// Deals with a SIGBUS. Somebody may have cut the file short, or its file system broken a promise of space.
/// Returns whether the address is the trace's, which is then given up.
pub fn abandon_if_at(address: usize) -> bool {
    // Other threads may fault before the first has finished.
    static ABANDONED: Lasting<TraceFile> = Lasting::empty();
    let file = current().or(ABANDONED.get());
    let Some(file) = file.filter(|file| file.mappings().any(|mapping| mapping.contains(&address))) else {
        return false;
    };
    ABANDONED.set(Some(file));
    if CURRENT.replace(Some(file), None) {
        let path = stderr::printable(&file.path);
        stderr::warn(format_args!("{path} can no longer be written; the checks carry on, and findings go to stderr"));
    }
    file.blank_out()
}

/// In a forked child, lets go of the parent's trace and returns it.
pub fn leave() -> Option<&'static TraceFile> {
    let parents = current();
    CURRENT.set(None);
    generation::leave_trace();
    parents
}
