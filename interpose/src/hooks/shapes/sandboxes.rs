//! Calls by which a program forbids itself system calls, or the processor's clock.

use crate::crash::termination;
use crate::env::caveats;
use crate::hooks::boundary::{Invocation, Next, Pointer};
use crate::lifecycle::{self, ensure_started, requests};
use crate::sys::sandbox::{self, Rules};
use crate::sys::{self, memory};
use crate::thread::summons;
use crate::trace::{self, clock};

const SIGNALS_UNCHECKED: &str =
    "A seccomp filter was installed, so an end by a signal such as SIGTERM skips the last checks.";
const CANNOT_PROBE: &str =
    "A seccomp filter forbids futex, so paths, vectors and exec's arguments were not checked under it.";

fn note_what_is_off() {
    caveats::note_lasting(SIGNALS_UNCHECKED);
    if !memory::is_readable(CANNOT_PROBE.as_ptr() as usize) {
        caveats::note_lasting(CANNOT_PROBE);
    }
}

/// `filter` is `None` for strict mode. `flags` are those of `seccomp`.
fn install(call: &Invocation, filter: Option<Pointer>, flags: u32) -> Next {
    // A forked child can still start its trace.
    drop(lifecycle::enter(call.caller()));
    trace::publish();
    termination::withdraw();
    summons::stop_ignoring();
    let has = |flag: libc::c_ulong| libc::c_ulong::from(flags) & flag != 0;
    let is_for_all = has(libc::SECCOMP_FILTER_FLAG_TSYNC);
    // It is noted beforehand, because it binds signal handlers and other threads before the call returns.
    let rules = filter.map_or(Some(Rules::STRICT), Rules::if_readable);
    let expected = rules.map(|rules| sandbox::expect(rules, is_for_all));
    clock::stop_if_forbidden();
    let ends_requests = requests::before_filter();

    let (result, errno) = (call.real(), sys::errno());
    // A positive result is a descriptor if one was asked for, and otherwise a thread that could not be bound.
    let is_installed = result as i32 == 0 || result as i32 > 0 && has(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    match (expected, filter) {
        (Some(expected), _) if !is_installed => expected.withdraw(),
        // An earlier filter has kept us from asking whether this one is readable. The kernel has found it so.
        (None, Some(filter)) if is_installed => {
            sandbox::expect(Rules::of(filter), is_for_all);
            clock::stop_if_forbidden();
            requests::before_filter();
        }
        _ => {}
    }
    if is_installed {
        note_what_is_off();
    } else {
        termination::reinstate();
        if ends_requests {
            requests::after_refused_filter();
        }
    }
    sys::set_errno(errno);
    Next::Return(result)
}

pub fn prctl(call: &Invocation, option: i32, mode: u32, filter: Pointer) -> Next {
    match (option, mode) {
        (libc::PR_SET_TSC, mode) if mode as i32 == libc::PR_TSC_SIGSEGV => {
            ensure_started();
            clock::stop();
            Next::Forward
        }
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) => install(call, None, 0),
        (libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER) => install(call, Some(filter), 0),
        _ => Next::Forward,
    }
}

pub fn seccomp(call: &Invocation, operation: u32, flags: u32, filter: Pointer) -> Next {
    match operation {
        // libseccomp asks for strict mode with a bad flag, to learn whether the call exists.
        libc::SECCOMP_SET_MODE_STRICT if flags == 0 => install(call, None, 0),
        libc::SECCOMP_SET_MODE_FILTER => install(call, Some(filter), flags),
        _ => Next::Forward,
    }
}
