//! Calls that change what the library must know or do.

use super::exec::{self, Program};
use super::{forks, sandboxes, signals};
use crate::env::process;
use crate::heap::{table, zones};
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer};
use crate::lifecycle::{exit, fork};
use crate::thread::context::Occupied;

pub fn exit_at_once(_: &Invocation, status: i32) -> Next {
    if process::has_started() {
        exit::finish(status, false);
    }
    Next::Forward
}

/// A call that only waits. The clock is seldom read in a burst of events, and the next one must not seem part of it.
pub fn wait(call: &Invocation) -> Next {
    if let Some(mut state) = Occupied::own(call.caller().sp) {
        state.events.expect_delay();
    }
    Next::Forward
}

/// Ours must be the first handlers that are registered.
pub fn register_fork_handlers(_: &Invocation) -> Next {
    fork::register_handlers();
    Next::Forward
}

/// What the arguments are depends on the number, so each comes as a pointer, whose address may be a plain integer.
pub fn system_call(
    call: &Invocation,
    number: isize,
    first: Pointer,
    second: Pointer,
    third: Argument<Pointer>,
    fourth: Argument<Pointer>,
) -> Next {
    let [one, two, three] = [first, second, *third].map(Pointer::address);
    match number as libc::c_long {
        libc::SYS_seccomp => sandboxes::seccomp(call, one as u32, two as u32, *third),
        libc::SYS_prctl => sandboxes::prctl(call, one as i32, two as u32, *third),
        libc::SYS_fork => forks::fork(call),
        libc::SYS_clone => forks::clone(call, one as i32),
        libc::SYS_clone3 => forks::clone_by_structure(call, first),
        libc::SYS_madvise => forks::advise(call, one, two, three as i32),
        libc::SYS_rt_sigprocmask => signals::use_real_mask(call),
        libc::SYS_execve => exec::replace(call, Program::Path(first), second, third),
        libc::SYS_execveat => exec::replace(call, Program::At(one as i32, second), *third, fourth),
        _ => Next::Forward,
    }
}

pub fn protect(_: &Invocation, address: usize) -> Next {
    if table::heap_span_at(address).is_some() {
        zones::expect_protection();
    }
    Next::Forward
}
