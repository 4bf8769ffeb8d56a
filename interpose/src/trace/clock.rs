//! Time, from libc's own `clock_gettime`: a preloaded fake clock may allocate.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::env::identity;
use crate::loader::symbols;
use crate::sys::{self, sandbox};

type ClockGettime = extern "C" fn(libc::clockid_t, &mut libc::timespec) -> i32;

static CLOCK_GETTIME: OnceLock<ClockGettime> = OnceLock::new();
static IS_STOPPED: AtomicBool = AtomicBool::new(false);
static STARTED: AtomicU64 = AtomicU64::new(0);

/// Before 2.31, glibc's `clock_gettime` crashes until libc's own constructor has run. Until then the kernel is asked.
pub fn start() {
    use_libc_if_ready();
    STARTED.store(nanoseconds(libc::CLOCK_MONOTONIC), Relaxed);
}

pub fn use_libc_if_ready() {
    if CLOCK_GETTIME.get().is_none()
        && !identity::environment_array().is_null()
        && let Some(address) = symbols::in_libc(c"clock_gettime")
    {
        // SAFETY: libc's function of that name has this type, takes any clock, and is never unloaded.
        let _ = CLOCK_GETTIME.set(unsafe { std::mem::transmute::<usize, ClockGettime>(address) });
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
}

pub fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    match CLOCK_GETTIME.get().filter(|_| !IS_STOPPED.load(Relaxed)) {
        Some(clock_gettime) => _ = clock_gettime(clock, &mut time),
        None => _ = sys::calls::clock_gettime(clock, &mut time),
    }
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Since the trace's start.
pub fn micros() -> u64 {
    nanoseconds(libc::CLOCK_MONOTONIC).saturating_sub(STARTED.load(Relaxed)) / 1000
}
