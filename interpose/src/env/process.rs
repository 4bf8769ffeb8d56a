//! Which process this is, and how it came to be.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::epoch;
use crate::sys;

static STARTED: AtomicBool = AtomicBool::new(false);
static ID: AtomicU32 = AtomicU32::new(0);
static PARENT_ID: AtomicU32 = AtomicU32::new(0);
static HAD_OTHER_THREADS: AtomicBool = AtomicBool::new(false);
/// The first epoch that a child does not inherit, from when a handler sees the fork until the child starts.
pub static FORK_EPOCH: AtomicU64 = AtomicU64::new(0);

/// Whether the library has started, in this process or in the one that it was forked from.
pub fn has_started() -> bool {
    STARTED.load(Acquire)
}

pub fn mark_started() {
    STARTED.store(true, Release);
}

/// At start-up, and again in a forked child.
pub fn remember_id() {
    let before = ID.swap(sys::process_id().unwrap_or(0), Relaxed);
    PARENT_ID.store(before, Relaxed);
}

pub fn id() -> u32 {
    ID.load(Relaxed)
}

/// 0 unless the process was forked from a traced one.
pub fn parent_id() -> u32 {
    PARENT_ID.load(Relaxed)
}

/// Whether this is a `vfork` child, which shares all our state with its parent.
pub fn is_borrowing_memory() -> bool {
    let knows_itself = !epoch::is_in_new_process() || FORK_EPOCH.load(Relaxed) != 0;
    knows_itself && sys::process_id().is_some_and(|pid| pid != id())
}

/// Whether this process was forked from one whose other threads may have been in the middle of something.
pub fn had_other_threads() -> bool {
    HAD_OTHER_THREADS.load(Relaxed)
}

pub fn note_other_threads() {
    HAD_OTHER_THREADS.store(true, Relaxed);
}
