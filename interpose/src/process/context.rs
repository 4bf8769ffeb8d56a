//! A hook's exclusive use of a thread state. None is ever held across the real call, which may block,
//! be cancelled or be left by `longjmp`.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use cutrace_format::StackId;

use super::thread::{self, Thread, Work};
use super::{locals, start};
use crate::arch::Registers;
use crate::sys;
use crate::trace::epoch;

/// The use of a state. The fast paths have nothing else, so that it stays in one register.
pub struct Occupied(&'static Thread);

impl Occupied {
    #[inline(always)]
    fn new(thread: &'static Thread, sp: usize) -> Self {
        thread.busy.store(sp, Relaxed);
        compiler_fence(SeqCst);
        Self(thread)
    }

    /// Succeeds when the thread's own state is idle and up to date, which is nearly always.
    #[inline(always)]
    pub fn own(sp: usize) -> Option<Self> {
        let thread = locals::get().thread.get()?;
        if thread.busy.load(Relaxed) != 0 {
            return None;
        }
        let occupied = Self::new(thread, sp);
        if occupied.epoch == epoch::current() { Some(occupied) } else { None }
    }
}

/// A state that was taken from the idle ones for one hook.
struct Loan(&'static Thread);

pub struct Context {
    work: Occupied,
    /// The frame that called the hook.
    pub caller: Registers,
    _loan: Option<Loan>,
}

impl Context {
    fn occupy(thread: &'static Thread, caller: Registers, is_borrowed: bool) -> Self {
        Self { work: Occupied::new(thread, caller.sp), caller, _loan: is_borrowed.then(|| Loan(thread)) }
    }

    /// Fails only without memory, or in a signal handler that has interrupted start-up.
    #[inline(always)]
    pub fn enter(caller: Registers) -> Option<Self> {
        match Occupied::own(caller.sp) {
            Some(work) => Some(Self { work, caller, _loan: None }),
            None => Self::enter_slowly(caller),
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(caller: Registers) -> Option<Self> {
        if epoch::is_in_new_process() && !start::ensure() {
            return None;
        }
        let mut context = match locals::get().thread.get() {
            Some(own) if own.busy.load(Relaxed) == 0 => Self::occupy(own, caller, false),
            Some(own) if !was_abandoned(own, caller) => Self::occupy(Thread::claim()?, caller, true),
            _ if thread::has_ended() => Self::occupy(Thread::claim()?, caller, true),
            _ => {
                let own = Thread::claim()?;
                own.attach();
                Self::occupy(own, caller, false)
            }
        };
        context.synchronise();
        Some(context)
    }

    /// The caller's stack.
    #[inline(never)]
    pub fn stack(&mut self) -> StackId {
        let caller = self.caller;
        self.stacks.capture(caller)
    }
}

/// Whether a signal handler left the hook that made this state busy by `longjmp`. The state may be half
/// changed, so it stays busy for good and the thread takes another.
fn was_abandoned(own: &Thread, caller: Registers) -> bool {
    let (stack, interrupted) = (locals::get().stack(), own.busy.load(Relaxed));
    // SAFETY: only asks.
    let is_off_signal_stack =
        || unsafe { sys::signal_stack(None) }.is_ok_and(|stack| stack.ss_flags & libc::SS_ONSTACK == 0);
    stack.contains(&interrupted) && (interrupted..stack.end).contains(&caller.sp) && is_off_signal_stack()
}

impl Deref for Occupied {
    type Target = Work;

    #[inline(always)]
    fn deref(&self) -> &Work {
        // SAFETY: the state is this thread's, and `busy` keeps its signal handlers out.
        unsafe { &*self.0.work.get() }
    }
}

impl DerefMut for Occupied {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Work {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.0.work.get() }
    }
}

impl Drop for Occupied {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.busy.store(0, Relaxed);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl Deref for Context {
    type Target = Work;

    #[inline(always)]
    fn deref(&self) -> &Work {
        &self.work
    }
}

impl DerefMut for Context {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Work {
        &mut self.work
    }
}
