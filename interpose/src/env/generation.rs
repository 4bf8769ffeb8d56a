//! Counters that tell a cache when its content has gone stale.

#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::epoch;

static TRACE: AtomicU32 = AtomicU32::new(1);
static CODE: AtomicU32 = AtomicU32::new(0);

/// Changes when a forked child leaves its parent's trace, so that definitions are written again. Never 0.
pub fn of_trace() -> u32 {
    TRACE.load(Relaxed)
}

pub fn leave_trace() {
    TRACE.fetch_add(1, Relaxed);
}

pub fn of_code() -> u32 {
    CODE.load(Acquire)
}

/// Has every thread drop what it knows about addresses in modules, since one is gone.
pub fn forget_code() {
    CODE.fetch_add(1, Release);
    epoch::raise();
}
