//! Fatal signals. We stand in front of the program's own handlers without its noticing, and a fault is
//! a finding only if the process dies of it, or ends inside the handler.

pub mod dispositions;
mod fault;
mod guard_fault;
mod handled;
mod handler;
pub mod masks;
mod recursion;
mod report;
pub mod signal_stack;

pub use handled::HandledFault;
pub use report::{forget, report_masked_fault};

use crate::process::locals;

/// Runs a call that starts a program, which must inherit the signals' state as this one has set it.
pub fn passing_signals_on<R>(start: impl FnOnce() -> R) -> R {
    dispositions::reveal_ignored();
    masks::while_closed(start)
}

/// Ends the process for a finding that has been recorded.
pub fn abort_as_explained() -> ! {
    locals::get().is_explained.set(true);
    // SAFETY: always allowed.
    unsafe { libc::abort() }
}
