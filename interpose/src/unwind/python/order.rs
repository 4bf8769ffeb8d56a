//! Puts Python's frames among the native ones.

#![forbid(unsafe_code)]

use cutrace_format::record::Frame;

use super::calls::Call;
use super::interpreter::Role;
use crate::unwind::walk::Step;

/// How many of the first `calls` this native frame runs.
fn count_run_by(step: &Step, calls: &[Call]) -> usize {
    match (step.code.role, step.caller) {
        (Role::Evaluator, _) => calls.len().min(1),
        (Role::Inside, Some(caller)) => {
            let locals = step.registers.sp..caller.sp;
            // Calls before those belong to a loop that the walk has not come through, as a greenlet's may.
            let is_within = |call: &Call| call.mark.is_some_and(|mark| locals.contains(&mark));
            let searched = calls.iter().take_while(|call| call.mark.is_some_and(|mark| mark < locals.end)).count();
            calls[..searched].iter().rposition(is_within).map_or(0, |last| last + 1)
        }
        _ => 0,
    }
}

/// All frames in call order, innermost first. Python's go on where the native ones end early.
pub fn interleave(mut steps: impl Iterator<Item = Step>, mut calls: &[Call]) -> impl Iterator<Item = Frame> {
    let mut due = 0;
    std::iter::from_fn(move || {
        if due == 0 {
            if let Some(step) = steps.find(|step| !step.code.is_ours) {
                due = count_run_by(&step, calls);
                return Some(step.code.frame);
            }
            due = calls.len();
        }
        let call = calls.split_off_first()?;
        due -= 1;
        Some(call.frame)
    })
}
