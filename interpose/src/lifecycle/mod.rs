//! The life of the process: start-up, fork, exec, exit, and checks on request.

pub mod children;
pub mod exit;
pub mod fork;
mod obstacles;
pub mod requests;
pub mod start;

use crate::arch::Registers;
use crate::env::{epoch, process};
use crate::thread::context::Context;

/// How a hook gets its context. The first one starts the process, and a forked child's first its own trace.
/// Fails only without memory, or in a signal handler that has interrupted start-up.
#[inline(always)]
pub fn enter(caller: Registers) -> Option<Context> {
    Context::enter_after(caller, start::ensure)
}

/// Starts what [`enter`] would, for a hook that needs no context yet.
#[inline]
pub fn ensure_traced() {
    if epoch::is_in_new_process() {
        start::ensure();
    }
}

/// Starts the library, but not a forked child's trace, which a child that only execs does not need.
pub fn ensure_started() {
    if !process::has_started() {
        start::ensure();
    }
}
