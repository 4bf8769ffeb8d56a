//! Fatal signals. We stand in front of the program's own handlers without its noticing, and a fault is
//! a finding only if the process dies of it, or ends inside the handler.

pub mod dispositions;
mod fault;
mod freed_value;
mod guard_fault;
mod handled;
mod handler;
mod pinned_fault;
mod recursion;
mod report;
mod stepping;
pub mod termination;

use std::sync::OnceLock;

pub use report::report_masked_fault;

use crate::arch::Registers;
use crate::thread::context::Context;
use crate::thread::masks;

/// What a signal may call for in the layer above.
pub struct Lifecycle {
    /// Gives a trace to a forked child that has crashed before its first hook.
    pub start_child: fn() -> bool,
    /// Runs the last checks of a process that a signal is about to end.
    pub before_death: fn(i32),
}

static LIFECYCLE: OnceLock<Lifecycle> = OnceLock::new();

pub fn start(lifecycle: Lifecycle) {
    let _ = LIFECYCLE.set(lifecycle);
    dispositions::install();
    termination::start();
}

/// A child's end is its own.
pub fn in_forked_child() {
    report::forget();
    termination::in_forked_child();
}

fn before_death(signal: i32) {
    if let Some(lifecycle) = LIFECYCLE.get() {
        (lifecycle.before_death)(signal);
    }
}

/// A context for the function that this is inlined into.
#[inline(always)]
fn enter() -> Option<Context> {
    Context::enter_after(Registers::here(), LIFECYCLE.get()?.start_child)
}

/// Runs a call that starts a program, which must inherit the signals' state as this one has set it.
pub fn passing_signals_on<R>(start: impl FnOnce() -> R) -> R {
    dispositions::reveal_ignored();
    masks::while_closed(start)
}
