//! Holds the other threads still during a search of memory. Each says where it may keep pointers.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use cutrace_format::mailbox::SIGNAL;

use super::holdings::Holdings;
use super::{masks, summons};
use crate::sys;
use crate::sys::lock::Lock;
use crate::sys::task::Task;
use crate::trace::clock;

const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const TIME_TO_EXIT: libc::timespec = libc::timespec { tv_sec: 5, tv_nsec: 0 };

/// Raised at each pause's start and end, so it is odd during one.
static PHASE: AtomicU32 = AtomicU32::new(0);
static SEARCHER: AtomicU32 = AtomicU32::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static ARRIVALS: AtomicU32 = AtomicU32::new(0);
/// By the thread's id.
static PARKED: Lock<BTreeMap<u32, Holdings>> = Lock::new(BTreeMap::new());

/// The threads go on when this is dropped.
pub struct Paused {
    /// Of all of them. For those that did not pause, it has what the kernel shows of their registers.
    pub holdings: Holdings,
    pub unseen: u32,
}

impl Drop for Paused {
    fn drop(&mut self) {
        PHASE.fetch_add(1, SeqCst);
        sys::wake(&PHASE, i32::MAX);
    }
}

/// The next pause is the process's last.
pub fn expect_exit() {
    IS_EXITING.store(true, SeqCst);
}

pub fn in_forked_child() {
    IS_EXITING.store(false, SeqCst);
}

/// For a thread that has been summoned. Returns whether there was a pause.
pub(super) fn park_if_asked(holdings: &Holdings, has_lost_call: bool) -> bool {
    let (phase, thread) = (PHASE.load(SeqCst), sys::thread_id());
    if phase.is_multiple_of(2) {
        return false;
    }
    if thread == SEARCHER.load(SeqCst) {
        return true;
    }
    if let Some(mut parked) = PARKED.lock().filter(|_| PHASE.load(SeqCst) == phase) {
        parked.insert(thread, holdings.clone());
    }
    ARRIVALS.fetch_add(1, SeqCst);
    sys::wake(&ARRIVALS, 1);
    while PHASE.load(SeqCst) == phase {
        sys::wait(&PHASE, phase, None);
    }
    // The thread was asleep in a call that now fails with EINTR. It must not get to see that before the process is gone.
    if has_lost_call && IS_EXITING.load(SeqCst) {
        sys::wait(&AtomicU32::new(0), 0, Some(&TIME_TO_EXIT));
    }
    true
}

/// Summons those that can be. Returns the threads that have yet to pause, and whether any of them still may.
fn summon_the_rest(asked: &mut BTreeSet<u32>, can_summon: bool) -> (Vec<Task>, bool) {
    // One that has paused starts no other, so a list made afterwards is whole.
    let parked: BTreeSet<_> = PARKED.lock_unless_stuck().iter().flat_map(|parked| parked.keys().copied()).collect();
    let (mut missing, mut has_hope) = (Vec::new(), false);
    for thread in Task::others().filter(|thread| !parked.contains(&thread.0)) {
        let Some(blocked) = thread.blocked_signals() else { continue };
        // The kernel's workers for io_uring block every signal, and hold nothing of the program's.
        if blocked & masks::bit(SIGNAL) != 0 && thread.read("comm").starts_with("iou-") {
            continue;
        }
        if can_summon && blocked & masks::bit(SIGNAL) == 0 && asked.insert(thread.0) {
            summons::send(thread);
        }
        // libc blocks the signal for a moment, as when it starts a thread.
        has_hope |= can_summon && (asked.contains(&thread.0) || thread.sleep().is_none());
        missing.push(thread);
    }
    (missing, has_hope)
}

/// Only the holder of the heap's central lock calls this, so there is one pause at a time.
pub fn others(patience_micros: u64) -> Paused {
    let can_summon = PARKED.lock_unless_stuck().map(|mut parked| parked.clear()).is_some() && summons::is_possible();
    SEARCHER.store(sys::thread_id(), SeqCst);
    PHASE.fetch_add(1, SeqCst);
    let (mut asked, before) = (BTreeSet::new(), ARRIVALS.load(SeqCst));
    let (mut missing, mut has_hope) = summon_the_rest(&mut asked, can_summon);
    let deadline = clock::micros() + patience_micros;
    while has_hope && clock::micros() < deadline {
        // Looking at every thread again takes time, so that waits until all have come, or none has for a while.
        let mut arrivals = ARRIVALS.load(SeqCst);
        while (arrivals.wrapping_sub(before) as usize) < asked.len() {
            sys::wait(&ARRIVALS, arrivals, Some(&NAP));
            if std::mem::replace(&mut arrivals, ARRIVALS.load(SeqCst)) == arrivals {
                break;
            }
        }
        (missing, has_hope) = summon_the_rest(&mut asked, can_summon);
    }

    let mut holdings = Holdings::default();
    for parked in PARKED.lock_unless_stuck().iter().flat_map(|parked| parked.values()) {
        holdings.words.extend(&parked.words);
        holdings.dead.extend(parked.dead.iter().cloned());
    }
    holdings.words.extend(missing.iter().filter_map(|thread| thread.sleep()).flat_map(|sleep| sleep.registers));
    Paused { holdings, unseen: missing.len() as u32 }
}
