//! A hook's exclusive use of a thread state. None is ever held across the real call, which may block,
//! be cancelled or be left by `longjmp`.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use cutrace_format::StackId;

use super::registry::{self, Thread, own_thread};
use super::state::ThreadState;
use crate::arch::Registers;
use crate::env::{epoch, locals};
use crate::sys;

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
        let occupied = Self::own_of_any_epoch(sp)?;
        if occupied.epoch == epoch::current() { Some(occupied) } else { None }
    }

    /// For work that logs nothing and allocates nothing.
    #[inline(always)]
    pub fn own_of_any_epoch(sp: usize) -> Option<Self> {
        let thread = own_thread().get()?;
        if thread.busy.load(Relaxed) != 0 {
            return None;
        }
        Some(Self::new(thread, sp))
    }
}

/// A state that was taken from the idle ones for one hook.
struct Loan(&'static Thread);

pub struct Context {
    state: Occupied,
    /// The frame that called the hook.
    pub caller: Registers,
    _loan: Option<Loan>,
}

impl Context {
    fn occupy(thread: &'static Thread, caller: Registers, is_borrowed: bool) -> Self {
        let loan = if is_borrowed { Some(Loan(thread)) } else { None };
        Self { state: Occupied::new(thread, caller.sp), caller, _loan: loan }
    }

    /// For code that runs once the process has started, and in a forked child once that has. Fails before,
    /// and without memory.
    #[inline(always)]
    pub fn enter(caller: Registers) -> Option<Self> {
        Self::enter_after(caller, || false)
    }

    /// In a new process, calls `start` first, which says whether it succeeded.
    #[inline(always)]
    pub fn enter_after(caller: Registers, start: fn() -> bool) -> Option<Self> {
        match Occupied::own(caller.sp) {
            Some(state) => Some(Self { state, caller, _loan: None }),
            None => Self::enter_slowly(caller, start),
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(caller: Registers, start: fn() -> bool) -> Option<Self> {
        if epoch::is_in_new_process() && !start() {
            return None;
        }
        let mut context = match own_thread().get() {
            Some(own) if own.busy.load(Relaxed) == 0 => Self::occupy(own, caller, false),
            Some(own) if !was_abandoned(own, caller) => Self::occupy(Thread::claim()?, caller, true),
            _ if registry::has_ended() => Self::occupy(Thread::claim()?, caller, true),
            _ => {
                let own = Thread::claim()?;
                own.attach();
                Self::occupy(own, caller, false)
            }
        };
        context.synchronise();
        Some(context)
    }

    /// Keeps a leak search from taking this stack's blocks for lost, until it is called with 0.
    pub fn set_allocating(&self, stack: StackId) {
        self.state.0.allocating.store(stack, Relaxed);
        compiler_fence(SeqCst);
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
    let (stack, interrupted) = (locals::stack(), own.busy.load(Relaxed));
    let is_off_signal_stack = || sys::signal_stack().is_ok_and(|stack| stack.ss_flags & libc::SS_ONSTACK == 0);
    stack.contains(&interrupted) && (interrupted..stack.end).contains(&caller.sp) && is_off_signal_stack()
}

impl Deref for Occupied {
    type Target = ThreadState;

    #[inline(always)]
    fn deref(&self) -> &ThreadState {
        // SAFETY: the state is this thread's, and `busy` keeps its signal handlers out.
        unsafe { &*self.0.state.get() }
    }
}

impl DerefMut for Occupied {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ThreadState {
        // SAFETY: the state is this thread's, `busy` keeps its signal handlers out, and `self` is borrowed mutably.
        unsafe { &mut *self.0.state.get() }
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
    type Target = ThreadState;

    #[inline(always)]
    fn deref(&self) -> &ThreadState {
        &self.state
    }
}

impl DerefMut for Context {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ThreadState {
        &mut self.state
    }
}
