//! Calls that change what the library must know or do.

use super::{sandboxes, signals};
use crate::crash;
use crate::env::process;
use crate::heap::{table, zones};
use crate::hooks::boundary::{Invocation, Next};
use crate::lifecycle::{exit, fork};

pub fn exit_at_once(_: &Invocation, status: i32) -> Next {
    if process::has_started() {
        exit::finish(status, false);
    }
    Next::Forward
}

/// Ours must be the first handlers that are registered.
pub fn register_fork_handlers(_: &Invocation) -> Next {
    fork::register_handlers();
    Next::Forward
}

pub fn system_call(call: &Invocation, number: isize, first: usize, second: usize, third: usize) -> Next {
    match number as libc::c_long {
        libc::SYS_seccomp => sandboxes::seccomp(call, first as u32, second as u32, third),
        libc::SYS_prctl => sandboxes::prctl(call, first as i32, second as u32, third),
        libc::SYS_rt_sigprocmask => signals::use_real_mask(call),
        libc::SYS_execve | libc::SYS_execveat => Next::Return(crash::passing_signals_on(|| call.real())),
        _ => Next::Forward,
    }
}

pub fn protect(_: &Invocation, address: usize) -> Next {
    if table::heap_span_at(address).is_some() {
        zones::expect_protection();
    }
    Next::Forward
}
