//! The stack that a thread has just walked, on its way to an id.

#![forbid(unsafe_code)]

use std::ops::Range;

use cutrace_format::extension::is_interpreted;
use cutrace_format::record::Frame;

use super::python::{Call, Interpreter, Runner, interleave};
use super::walk::Walk;
use crate::arch::WORD;
use crate::sys::table::mix;

/// Deeper stacks keep their innermost native frames.
pub const MOST_FRAMES: usize = 128;
/// A deep stack is cut within this many frames of the limit, at a return address that its hash picks. Stacks
/// that differ only in their innermost frames then start alike, and share their nodes.
const CUT_WINDOW: usize = 24;
const ONE_CUT_IN: u64 = 8;

pub struct WalkedStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub runners: Vec<Runner>,
    /// Where the return addresses lay, in words from the stack pointer.
    places: Vec<u32>,
    /// The places are all there, and all on the thread's own stack.
    is_cacheable: bool,
    /// The walked frames, while Python's are put among them.
    native: Vec<Frame>,
}

/// Where a walk ends early, as it does at generated code, Python may have called it. Nothing then shows that the
/// interpreter is still loaded, unless it always is.
pub fn interpreter_behind(runners: &[Runner], is_complete: bool) -> Option<&'static Interpreter> {
    Interpreter::running().filter(|interpreter| !runners.is_empty() || !is_complete && interpreter.is_permanent)
}

impl WalkedStack {
    pub const fn new() -> Self {
        Self { frames: Vec::new(), runners: Vec::new(), places: Vec::new(), is_cacheable: false, native: Vec::new() }
    }

    /// Takes the frames of a walk that starts at `sp`, until they are enough. Says whether it came to the first one.
    #[inline(always)]
    pub fn fill(
        &mut self,
        walk: Walk,
        sp: usize,
        own_stack: &Range<usize>,
        mut is_enough: impl FnMut(&Self) -> bool,
    ) -> bool {
        self.frames.clear();
        self.places.clear();
        self.runners.clear();
        self.is_cacheable = own_stack.contains(&sp) && sp.is_multiple_of(WORD);
        for step in walk.take(MOST_FRAMES) {
            if !step.code.is_ours {
                self.frames.push(step.code.frame);
            }
            if let Some(runner) = Runner::of(&step, self.frames.len()) {
                self.runners.push(runner);
            }
            let is_cut = self.frames.len() + CUT_WINDOW > MOST_FRAMES
                && (mix(step.code.frame.address, 0) >> 32).is_multiple_of(ONE_CUT_IN);
            if is_cut || is_enough(self) {
                break;
            }
            let Some(caller) = step.caller else { return step.code.is_outermost() };
            self.is_cacheable &= !step.code.is_signal_return()
                && caller.sp <= own_stack.end
                && caller.sp.wrapping_sub(sp) <= u32::MAX as usize;
            self.places.push((caller.sp.wrapping_sub(sp + WORD) / WORD) as u32);
        }
        false
    }

    /// What tells this stack from others at its stack pointer, unless it cannot be remembered.
    pub fn places(&self) -> Option<&[u32]> {
        self.is_cacheable.then_some(&self.places)
    }

    /// Drops the places of so many outermost frames.
    pub fn forget_places(&mut self, frames: usize) {
        self.places.truncate(self.places.len().saturating_sub(frames));
    }

    /// Puts Python's frames among the native ones.
    pub fn interleave(&mut self, calls: &[Call]) {
        std::mem::swap(&mut self.frames, &mut self.native);
        self.frames.clear();
        interleave(&mut self.frames, &self.native, &self.runners, calls);
    }

    /// Keeps so many native frames, and all of Python's.
    pub fn keep_innermost(&mut self, frames: usize) {
        let mut native = 0;
        self.frames.retain(|frame| {
            native += usize::from(!is_interpreted(*frame));
            native <= frames || is_interpreted(*frame)
        });
    }
}
