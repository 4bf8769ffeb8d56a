//! `--on-error trap`: whether a call has earned a stop in the debugger.

use crate::env::{config, process};
use crate::sys::file::File;
use crate::sys::{self, zeroed};

thread_variable! {
    /// The thread's innermost call has had a finding.
    fn has_faulted() -> &Cell<bool>;
}

thread_variable! {
    fn is_call_cut() -> &Cell<bool>;
}

#[inline]
pub fn is_on() -> bool {
    config::get().later_options.traps
}

pub fn note_finding() {
    has_faulted().set(is_on());
}

/// Without a debugger, the signal would end the process.
fn is_debugged() -> bool {
    const FIELD: &[u8] = b"TracerPid:\t";
    let status = File::open(b"/proc/self/status", libc::O_RDONLY).and_then(|file| file.read_all()).unwrap_or_default();
    status.split(|byte| *byte == b'\n').any(|line| line.strip_prefix(FIELD).is_some_and(|tracer| tracer != b"0"))
}

/// Has a call that glibc would abort cut to fit, if there is a debugger to continue in. Returns whether there is.
pub fn cut_call() -> bool {
    let cuts = is_on() && is_debugged();
    is_call_cut().set(cuts);
    cuts
}

pub fn is_cutting() -> bool {
    is_call_cut().get()
}

/// Runs a call, and says whether it is to stop.
#[inline]
pub fn watch<R>(call: impl FnOnce() -> R) -> (R, bool) {
    let (outer_faulted, outer_cut) = (has_faulted().replace(false), is_call_cut().replace(false));
    let result = call();
    is_call_cut().set(outer_cut);
    (result, has_faulted().replace(outer_faulted) && is_debugged())
}

/// Stops in the calling function, or as soon as the thread takes the signal.
#[cold]
pub fn send_signal() {
    let mut details: libc::siginfo_t = zeroed::value();
    (details.si_signo, details.si_code) = (libc::SIGTRAP, libc::SI_TKILL);
    let _ = sys::queue_signal(sys::process_id().unwrap_or(process::id()), sys::thread_id(), &details);
}

/// Stops in the calling function, even if the program has blocked the signal.
#[cold]
pub fn stop_here() {
    let mask = sys::signal_mask(libc::SIG_UNBLOCK, SIGNAL_BIT);
    send_signal();
    if let Ok(mask) = mask {
        let _ = sys::signal_mask(libc::SIG_SETMASK, mask);
    }
}

pub const SIGNAL_BIT: u64 = 1 << (libc::SIGTRAP - 1);
