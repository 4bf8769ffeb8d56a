//! Fatal signals. We stand in front of the program's own handlers without its noticing, and a fault is
//! a finding only if the process dies of it, or ends inside the handler.

pub mod dispositions;
mod fault;
mod guard_fault;
mod handled;
mod handler;
mod recursion;
mod report;

use std::sync::OnceLock;

pub use report::{forget, report_masked_fault};

use crate::arch::Registers;
use crate::thread::context::Context;
use crate::thread::masks;

static START_CHILD: OnceLock<fn() -> bool> = OnceLock::new();

/// A forked child may crash before its first hook. `start_child` then gives it a trace.
pub fn start(start_child: fn() -> bool) {
    let _ = START_CHILD.set(start_child);
    dispositions::install();
}

/// A context for the function that this is inlined into.
#[inline(always)]
fn enter() -> Option<Context> {
    Context::enter_after(Registers::here(), *START_CHILD.get()?)
}

/// Runs a call that starts a program, which must inherit the signals' state as this one has set it.
pub fn passing_signals_on<R>(start: impl FnOnce() -> R) -> R {
    dispositions::reveal_ignored();
    masks::while_closed(start)
}
