//! Where one thread may keep pointers, as a leak search needs to know.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::context::Occupied;
use super::signal_stack;
use crate::arch::arguments::Arguments;
use crate::arch::{RED_ZONE, Registers, WORD, signal_frame};
use crate::env::locals;
use crate::loader::modules::{self, Module};

static HAS_COROUTINES: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Default)]
pub struct Holdings {
    /// Its registers, among others.
    pub words: Vec<usize>,
    /// The parts of its stacks that hold no frame of the program's, only stale words.
    pub dead: Vec<Range<usize>>,
}

/// A coroutine's stack may be an array in a frame, with live frames under it.
pub fn expect_coroutines() {
    HAS_COROUTINES.store(true, Relaxed);
}

impl Holdings {
    /// For a thread in a handler of ours, which has interrupted this context.
    pub fn of_interrupted(context: &libc::ucontext_t, is_in_system_call: bool) -> Self {
        let mut holdings = Self { words: signal_frame::general_registers(context).collect(), dead: Vec::new() };
        let (at, own, frame) = (signal_frame::registers(context), locals::stack(), &raw const *context as usize);
        let is_in_other_handler = at.sp.wrapping_sub(context.uc_stack.ss_sp as usize) < context.uc_stack.ss_size;
        if HAS_COROUTINES.load(Relaxed) || is_in_other_handler || !own.contains(&at.sp) {
            return holdings;
        }
        // libc's wrappers keep nothing of their callers' in the red zone or in vector registers.
        let is_in_wrapper =
            is_in_system_call && modules::all().any(|module| module.range.contains(&at.pc) && module.is_libc());
        let for_signals = signal_stack::installed();
        if is_in_wrapper {
            holdings.dead = vec![own.start..at.sp, for_signals];
            holdings.leave_out_hook(at);
        } else if own.contains(&frame) {
            holdings.dead.push(own.start..frame);
        } else {
            holdings.dead.push(own.start..at.sp - RED_ZONE);
            holdings.dead.extend(for_signals.contains(&frame).then_some(for_signals.start..frame));
        }
        holdings
    }

    /// A thread may wait inside a hook, whose frames have the stale words of earlier hooks in their gaps. Of those
    /// frames, only the saved registers and the call's arguments are the program's.
    fn leave_out_hook(&mut self, at: Registers) -> Option<()> {
        let mut state = Occupied::own_of_any_epoch(Registers::here().sp)?;
        let mut walk = state.stacks.walk(at);
        let mut step = walk.next()?;
        while modules::by_id(step.code.frame.module).is_some_and(Module::is_libc) && !step.code.is_signal_return() {
            step = walk.next()?;
        }
        let lowest = step.registers.sp;
        let mut outermost = None;
        while step.code.is_ours {
            let end = step.caller?.sp;
            self.words.extend((step.saved_from(end)..end).step_by(WORD).filter_map(|slot| walk.read(slot)));
            outermost = Some(step.registers.sp..end);
            step = walk.next()?;
        }
        let entry_point = outermost?;
        let arguments = entry_point.start..entry_point.start + size_of::<Arguments>();
        self.words.extend(arguments.step_by(WORD).filter_map(|slot| walk.read(slot)));
        self.dead.push(lowest..entry_point.end);
        Some(())
    }
}
