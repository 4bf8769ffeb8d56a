//! Holds the other threads still during a search of memory. The signal also puts their registers on a stack.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::masks;
use crate::arch::{signal_frame, system};
use crate::env::process;
use crate::sys;
use crate::sys::task::Task;
use crate::trace::clock;

/// One of the signals that we handle anyway, and that programs seldom block or use.
pub const SIGNAL: i32 = libc::SIGSYS;
const PATIENCE_MICROS: u64 = 500_000;
const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };

const TIME_TO_EXIT: libc::timespec = libc::timespec { tv_sec: 5, tv_nsec: 0 };

static IS_SEARCHING: AtomicU32 = AtomicU32::new(0);
static PARKED: AtomicU32 = AtomicU32::new(0);

/// The threads go on when this is dropped.
pub struct Paused {
    /// What the kernel shows of the registers of threads that block the signal.
    pub registers: Vec<usize>,
    pub unseen: u32,
}

impl Drop for Paused {
    fn drop(&mut self) {
        IS_SEARCHING.store(0, SeqCst);
        sys::wake(&IS_SEARCHING, i32::MAX);
    }
}

fn cookie() -> i32 {
    &raw const PARKED as usize as i32 | 1
}

/// Called for every signal that we handle. Returns whether it was our request.
pub fn park_if_asked(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    let is_ours = (info.si_signo, info.si_code, info.si_errno) == (SIGNAL, libc::SI_QUEUE, cookie());
    if is_ours {
        PARKED.fetch_add(1, SeqCst);
        sys::wake(&PARKED, 1);
        while IS_SEARCHING.load(SeqCst) != 0 {
            sys::wait(&IS_SEARCHING, 1, None);
        }
        // The thread was asleep in a call that now fails with EINTR. It must not get to see that before the process is gone.
        if signal_frame::has_interrupted_a_call(context) {
            sys::wait(&AtomicU32::new(0), 0, Some(&TIME_TO_EXIT));
        }
    }
    is_ours
}

/// `None` for a thread that has ended.
fn takes_signal(thread: Task) -> Option<bool> {
    // sigwait unblocks the signals that it waits for, and would hand ours to the program. So would a signalfd.
    let waits_for_signals = thread.sleep().is_some_and(|sleep| system::SIGNAL_WAITS.contains(&sleep.call));
    Some(masks::meant(thread.blocked_signals()?) & masks::bit(SIGNAL) == 0 && !waits_for_signals)
}

/// `has_handler` says that [`SIGNAL`] leads to [`park_if_asked`].
pub fn others(has_handler: bool) -> Paused {
    let mut info: libc::siginfo_t = sys::zeroed::value();
    (info.si_signo, info.si_code, info.si_errno) = (SIGNAL, libc::SI_QUEUE, cookie());
    IS_SEARCHING.store(1, SeqCst);
    let (mut paused, mut asked) = (Paused { registers: Vec::new(), unseen: 0 }, 0);
    for (thread, takes_signal) in Task::others().filter_map(|thread| Some((thread, takes_signal(thread)?))) {
        if takes_signal && has_handler && sys::queue_signal(process::id(), thread.0, &info).is_ok() {
            asked += 1;
        } else {
            paused.unseen += 1;
            paused.registers.extend(thread.sleep().into_iter().flat_map(|sleep| sleep.registers));
        }
    }
    let deadline = clock::micros() + PATIENCE_MICROS;
    while let parked = PARKED.load(SeqCst)
        && parked < asked
        && clock::micros() < deadline
    {
        sys::wait(&PARKED, parked, Some(&NAP));
    }
    paused.unseen += asked.saturating_sub(PARKED.load(SeqCst));
    paused
}
