//! Time, from libc's own `clock_gettime`: a preloaded fake clock may allocate.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::env::identity;
use crate::loader::symbols::{self, call_address};
use crate::sys::{self, sandbox};

static CLOCK_GETTIME: AtomicUsize = AtomicUsize::new(0);
static IS_STOPPED: AtomicBool = AtomicBool::new(false);
static STARTED: AtomicU64 = AtomicU64::new(0);

/// Before 2.31, glibc's `clock_gettime` crashes until libc's own constructor has run. Until then the kernel is asked.
pub fn start() {
    use_libc_if_ready();
    STARTED.store(nanoseconds(libc::CLOCK_MONOTONIC), Relaxed);
}

pub fn use_libc_if_ready() {
    if !IS_STOPPED.load(Relaxed) && !identity::environment_array().is_null() {
        CLOCK_GETTIME.store(symbols::in_libc(c"clock_gettime").unwrap_or(0), Relaxed);
    }
}

/// With some clock sources, reading the time is a system call, which a sandbox may not allow.
pub fn stop_if_forbidden() {
    if !sandbox::allows(libc::SYS_clock_gettime, &[libc::CLOCK_MONOTONIC as usize]) {
        stop();
    }
}

/// Leaves only the system call, which is made where it is allowed.
pub fn stop() {
    IS_STOPPED.store(true, Relaxed);
    CLOCK_GETTIME.store(0, Relaxed);
}

pub fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let args = [clock as usize, &raw mut time as usize];
    // SAFETY: either writes only `time`.
    unsafe {
        match CLOCK_GETTIME.load(Relaxed) {
            0 => _ = sys::call(libc::SYS_clock_gettime, args),
            function => _ = call_address(function, args),
        }
    }
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Since the trace's start.
pub fn micros() -> u64 {
    nanoseconds(libc::CLOCK_MONOTONIC).saturating_sub(STARTED.load(Relaxed)) / 1000
}
