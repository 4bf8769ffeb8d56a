//! Signals that end a process without being a crash, which is how servers stop. Where the program leaves one
//! to its default action, the last checks run first, and the process then dies of it all the same.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use super::dispositions;
use crate::env::process;
use crate::sys::{self, spare_stack};
use crate::thread::masks;
use crate::trace::clock;

const SIGNALS: [i32; 6] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT, libc::SIGPIPE, libc::SIGALRM];
/// The kernel drops these signals for the first process of a container, where a handler would interrupt its calls.
const INIT: u32 = 1;
/// How long other threads wait for the one that runs the checks.
const PATIENCE_MICROS: u64 = 10_000_000;
const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 };

static IS_WITHDRAWN: AtomicBool = AtomicBool::new(false);
/// The thread that is running the checks, or 0.
static DYING_THREAD: AtomicU32 = AtomicU32::new(0);

pub(super) fn includes(signal: i32) -> bool {
    SIGNALS.contains(&signal)
}

/// Whether our handler is to stand in for the default action.
pub(super) fn is_handled() -> bool {
    !IS_WITHDRAWN.load(SeqCst) && process::id() != INIT
}

pub(super) fn start() {
    SIGNALS.into_iter().for_each(dispositions::adopt);
}

pub(super) fn in_forked_child() {
    DYING_THREAD.store(0, SeqCst);
    if [process::id(), process::parent_id()].contains(&INIT) && !IS_WITHDRAWN.load(SeqCst) {
        start();
    }
}

/// Comes before a seccomp filter, under which a handler might be unable to die of its signal.
pub fn withdraw() {
    if !process::is_borrowing_memory() && !IS_WITHDRAWN.swap(true, SeqCst) {
        start();
    }
}

/// Follows a filter that the kernel has refused.
pub fn reinstate() {
    if !sys::sandbox::has_filters() && !process::is_borrowing_memory() && IS_WITHDRAWN.swap(false, SeqCst) {
        start();
    }
}

/// The program is about to send a signal, perhaps to its own process as a whole.
pub fn before_sending(signal: i32, is_to_own_process: bool) {
    if !includes(signal) || !process::has_started() || !is_handled() {
        return;
    }
    // After a one-shot handler, the kernel has put the default back by itself.
    dispositions::adopt(signal);
    // Another thread might get the signal, and this one would then outlive a call that should not return.
    let is_open = || sys::signal_mask(libc::SIG_BLOCK, 0).is_ok_and(|mask| mask & masks::bit(signal) == 0);
    if is_to_own_process && dispositions::is_ours(signal) && is_open() {
        prepare_to_die(signal);
    }
}

/// Runs the last checks and restores the default action. Returns false if the signal would not have been fatal.
pub(super) fn prepare_to_die(signal: i32) -> bool {
    if sys::process_id() == Some(INIT) {
        return false;
    }
    if !process::is_borrowing_memory() {
        match DYING_THREAD.compare_exchange(0, sys::thread_id(), SeqCst, SeqCst) {
            Ok(_) => spare_stack::run(&mut || super::before_death(signal)),
            Err(_) => wait_if_dying(),
        }
    }
    dispositions::restore_default(signal);
    true
}

/// Keeps a thread from ending the process in its own way while another is about to end it by a signal.
pub fn wait_if_dying() {
    let dying = DYING_THREAD.load(SeqCst);
    if dying != 0 && dying != sys::thread_id() {
        let deadline = clock::micros() + PATIENCE_MICROS;
        while clock::micros() < deadline {
            sys::wait(&DYING_THREAD, dying, Some(&NAP));
        }
    }
}
