//! The one export that is no hook. The pytest plugin calls it between the phases of a test.

use std::ffi::c_int;

use crate::arch::Registers;
use crate::check::{findings, stores};
use crate::heap::sweep;
use crate::lifecycle;

/// Looks for damage in the whole heap if asked to. Returns a number that changes with each finding and each repeat.
#[unsafe(no_mangle)]
extern "C" fn cutrace_checkpoint(checks_heap: c_int) -> usize {
    if checks_heap != 0
        && let Some(mut context) = lifecycle::enter(Registers::here())
    {
        sweep::sweep(false).damages.iter().for_each(|damage| stores::report_from_check(&mut context, damage));
    }
    findings::occurrences() as usize
}
