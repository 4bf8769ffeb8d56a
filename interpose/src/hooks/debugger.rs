//! `--on-error trap`: stops at a faulty call, in the frame that made it.
//!
//! The hook runs, and then winds the thread back to the call instruction, where the debugger finds it. When the
//! program continues, it makes the call again. That one is not judged: it does what the first was about to do.

use super::boundary::{Invocation, Next};
use crate::arch::arguments::Arguments;
use crate::arch::{Registers, Scene, Stage, WORD, stop};
use crate::check::trap;
use crate::loader::modules;
use crate::sys::zeroed::{self, Zeroable};
use crate::sys::{self, memory};

pub enum Exit {
    Plain(Next),
    /// The hook is to jump or return here, with its caller's registers restored.
    Through(usize),
}

#[derive(Clone, Copy)]
struct Interrupted {
    caller: Registers,
    arguments: Arguments,
    /// Where the program is shown: at the call, or after one that cannot be made again.
    shown_at: usize,
    has_result: bool,
    result: usize,
}

// SAFETY: it holds only integers and a `bool`.
unsafe impl Zeroable for Interrupted {}

thread_variable! {
    fn interrupted_call() -> &Cell<Interrupted>;
}

impl Stage for Interrupted {
    fn prepare() -> Scene {
        let call = interrupted_call().get();
        let is_finished = call.shown_at == call.caller.pc;
        if is_finished {
            interrupted_call().set(zeroed::value());
        }
        let mask = sys::signal_mask(libc::SIG_BLOCK, trap::SIGNAL_BIT).unwrap_or(0);
        trap::send_signal();
        Scene {
            pc: call.shown_at,
            sp: call.caller.sp,
            arguments: call.arguments,
            result: is_finished.then_some(call.result),
            mask: mask & !trap::SIGNAL_BIT,
            signal_stack: sys::signal_stack().unwrap_or_else(|_| zeroed::value()),
        }
    }
}

/// Where the caller's instruction starts, if it leads straight to a hook and not to a function that jumped to one.
fn repeatable_call(caller: Registers) -> Option<usize> {
    let (start, slot) = stop::linked_call(caller.pc, memory::read_available)?;
    let target = usize::from_ne_bytes(memory::read_available(slot, WORD).try_into().ok()?);
    modules::at(target).is_some_and(|module| module.is_ours).then_some(start)
}

#[cold]
#[inline(never)]
pub fn run(call: &mut Invocation, shape: impl FnOnce(&mut Invocation) -> Next) -> Exit {
    let (caller, earlier) = (call.caller(), interrupted_call().get());
    if (earlier.caller.pc, earlier.caller.sp) == (caller.pc, caller.sp) {
        interrupted_call().set(zeroed::value());
        return Exit::Plain(if earlier.has_result { Next::Return(earlier.result) } else { Next::Forward });
    }
    let (next, stops) = trap::watch(|| shape(call));
    if !stops {
        return Exit::Plain(next);
    }
    let (has_result, result) = match next {
        Next::Forward => (false, 0),
        Next::Return(result) => (true, result),
    };
    let shown_at = repeatable_call(caller).or(has_result.then_some(caller.pc));
    let (Some(shown_at), Some(exit)) = (shown_at, stop::exit_to::<Interrupted>()) else {
        trap::stop_here();
        return Exit::Plain(next);
    };
    interrupted_call().set(Interrupted { caller, arguments: call.arguments(), shown_at, has_result, result });
    Exit::Through(exit)
}
