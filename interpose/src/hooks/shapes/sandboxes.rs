//! Calls by which a program forbids itself system calls, or the processor's clock.

use crate::hooks::boundary::{Invocation, Next};
use crate::lifecycle::{self, ensure_started};
use crate::sys::sandbox;
use crate::trace::clock;

/// `filter` is `None` for strict mode.
fn install(call: &Invocation, filter: Option<usize>) -> Next {
    // A forked child can still start its trace.
    drop(lifecycle::enter(call.caller()));
    filter.map_or_else(sandbox::expect_strict_mode, sandbox::expect_filter);
    clock::stop_if_forbidden();
    Next::Forward
}

pub fn prctl(call: &Invocation, option: i32, mode: u32, filter: usize) -> Next {
    match (option, mode) {
        (libc::PR_SET_TSC, mode) if mode as i32 == libc::PR_TSC_SIGSEGV => {
            ensure_started();
            clock::stop();
            Next::Forward
        }
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => install(call, None),
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => install(call, Some(filter)),
        _ => Next::Forward,
    }
}

pub fn seccomp(call: &Invocation, operation: u32, flags: u32, filter: usize) -> Next {
    match operation {
        // libseccomp asks for strict mode with a bad flag, to learn whether the call exists.
        libc::SECCOMP_SET_MODE_STRICT if flags == 0 => install(call, None),
        libc::SECCOMP_SET_MODE_FILTER => install(call, Some(filter)),
        _ => Next::Forward,
    }
}
