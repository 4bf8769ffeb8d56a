//! Fatal signals. We stand in front of the program's own handlers without its noticing, and a fault is
//! a finding only if the process dies of it, or ends inside the handler.

pub mod dispositions;
mod guard_fault;
mod handler;
mod recursion;
mod report;
pub mod signal_stack;

pub use report::{forget, report_masked_fault};

use crate::process::locals;

/// Ends the process for a finding that has been recorded.
pub fn abort_as_explained() -> ! {
    locals::get().is_explained.set(true);
    // SAFETY: always allowed.
    unsafe { libc::abort() }
}
