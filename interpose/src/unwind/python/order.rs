//! Puts Python's frames among the native ones.

#![forbid(unsafe_code)]

use std::ops::Range;

use cutrace_format::record::Frame;

use super::calls::Call;
use super::interpreter::Role;
use crate::unwind::walk::Step;

/// A native frame of the interpreter's, which may be running Python's.
pub struct Runner {
    /// How many frames of the stack end with it.
    depth: usize,
    is_evaluator: bool,
    locals: Range<usize>,
}

impl Runner {
    #[inline(always)]
    pub fn of(step: &Step, depth: usize) -> Option<Self> {
        let locals = step.registers.sp..step.caller.map_or(0, |caller| caller.sp);
        match step.code.role {
            Role::Outside => None,
            role => Some(Self { depth, is_evaluator: role == Role::Evaluator, locals }),
        }
    }

    /// How many of the first `calls` it runs.
    pub fn count_among(&self, calls: &[Call]) -> usize {
        if self.is_evaluator {
            return calls.len().min(1);
        }
        if calls.first().and_then(|call| call.mark).is_none_or(|mark| mark >= self.locals.end) {
            return 0;
        }
        // Calls before its own belong to a loop that the walk has not come through, as a greenlet's may.
        let marks = calls.iter().map_while(|call| call.mark.filter(|mark| *mark < self.locals.end));
        marks.zip(1..).filter(|(mark, _)| *mark >= self.locals.start).last().map_or(0, |(_, count)| count)
    }
}

/// Appends all frames to `whole` in call order, innermost first. Python's go on where the native ones end early.
pub fn interleave(whole: &mut Vec<Frame>, native: &[Frame], runners: &[Runner], mut calls: &[Call]) {
    let mut depth = 0;
    for runner in runners {
        let (own, outer) = calls.split_at(runner.count_among(calls));
        if !own.is_empty() {
            whole.extend_from_slice(&native[depth..runner.depth]);
            whole.extend(own.iter().map(|call| call.frame));
            (depth, calls) = (runner.depth, outer);
        }
    }
    whole.extend_from_slice(&native[depth..]);
    whole.extend(calls.iter().map(|call| call.frame));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_follows_the_frame_that_holds_its_mark() {
        let frame = |address| Frame { module: 1, address };
        let runner = |depth, locals| Runner { depth, is_evaluator: false, locals };
        let calls = [(11, 150), (12, 150), (13, 320), (14, 900)];
        let calls = calls.map(|(address, mark)| Call { frame: frame(address), mark: Some(mark) });
        let (mut whole, runners) = (Vec::new(), [runner(2, 100..200), runner(3, 200..300), runner(4, 300..400)]);
        interleave(&mut whole, &[1, 2, 3, 4, 5].map(frame), &runners, &calls);
        assert_eq!(whole, [1, 2, 11, 12, 3, 4, 13, 5, 14].map(frame));
    }
}
