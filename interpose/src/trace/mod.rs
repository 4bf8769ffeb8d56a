//! Writing the trace: events into the ring, and records that are kept for good.

pub mod call;
pub mod clock;
mod create;
mod draft;
pub mod events;
pub mod file;
pub mod habits;
pub mod records;
pub mod shelf;
mod slot;
pub mod turnover;

use cutrace_format::extension;
use cutrace_format::record::{Fork, Process, Record};

use crate::env::{caveats, config, generation, identity, process};
use crate::sys::table::mix;
use crate::sys::zeroed::Lasting;
use crate::sys::{self, Errno, stderr};
use file::TraceFile;

static CURRENT: Lasting<TraceFile> = Lasting::empty();
/// Other threads may fault in a trace that has been given up, before the first has finished with it.
static ABANDONED: Lasting<TraceFile> = Lasting::empty();
static INTRODUCTION: Lasting<Introduction> = Lasting::empty();

/// `None` when the process has no trace; the checks carry on without one.
pub fn current() -> Option<&'static TraceFile> {
    CURRENT.get()
}

/// Who this process image is, also when it has no trace.
pub struct Introduction {
    pub trace_id: u64,
    /// Its process's record, framed.
    pub record: Vec<u8>,
}

pub fn introduction() -> Option<&'static Introduction> {
    INTRODUCTION.get()
}

/// Starts this process image's trace, as a [`draft`] if it is a child that is expected to exec.
pub fn open(fork: Option<Fork>, is_draft: bool) {
    clock::start();
    let Some(folder) = config::output_folder() else { return };
    let process = describe_process(fork);
    let trace_id = mix(identity::random() ^ u64::from(process.pid), clock::nanoseconds(libc::CLOCK_REALTIME));
    let record = extension::extended(&Record::Process(Box::new(process)), &config::get().settings);
    let introduction = Box::leak(Box::new(Introduction { trace_id, record }));
    INTRODUCTION.set(Some(introduction));
    match create::create(folder, trace_id, is_draft) {
        Ok(file) => CURRENT.set(Some(Box::leak(Box::new(file)))),
        // The child of a process without a trace would only repeat its warning.
        Err(_) if fork.is_some_and(|fork| fork.parent_trace == 0) => return,
        Err(error) => return warn_of_no_trace(error),
    }
    records::introduce(&introduction.record);
    caveats::record_with(records::append_limit);
}

fn warn_of_no_trace(error: Errno) {
    let folder = stderr::printable(config::output_folder().unwrap_or_default());
    stderr::warn(format_args!(
        "cannot write a trace in {folder}: {error}; the checks carry on, and findings go to stderr"
    ));
}

/// Gives a draft its file, before the process does something that a mere prelude to an exec would not.
pub fn publish() {
    current().inspect(|file| file.publish());
}

fn give_up_draft(file: &TraceFile, error: Errno) {
    if current().is_some_and(|current| std::ptr::eq(current, file)) {
        CURRENT.set(None);
        warn_of_no_trace(error);
    }
}

/// For an image that is about to exec.
pub fn note_exec() {
    if current().is_some_and(|file| !file.is_draft()) && clock::micros() < draft::LONGEST_MICROS {
        habits::note_exec();
    }
}

/// For the image's end, however it comes: leaves the file no longer than its content. Under `cutrace run`, the
/// collector does that.
pub fn shrink() {
    current().filter(|file| !file.is_collected()).inspect(|file| file.shrink());
}

/// For an image that goes on after [`shrink`].
pub fn regrow() {
    current().filter(|file| !file.is_collected()).inspect(|file| file.regrow());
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
    let file = current().or(ABANDONED.get());
    let Some(file) = file.filter(|file| file.mappings().any(|mapping| mapping.contains(&address))) else {
        return false;
    };
    ABANDONED.set(Some(file));
    if CURRENT.replace(Some(file), None) {
        let path = stderr::printable(&file.path);
        stderr::warn(format_args!("{path} can no longer be written; the checks carry on, and findings go to stderr"));
    }
    // SAFETY: this process has mapped the file itself, since a forked child forgets both of its parent's.
    unsafe { file.blank_out() }
}

/// In a forked child, lets go of the parent's trace and returns it.
pub fn leave() -> Option<&'static TraceFile> {
    let parents = current();
    CURRENT.set(None);
    ABANDONED.set(None);
    INTRODUCTION.set(None);
    generation::leave_trace();
    parents
}
