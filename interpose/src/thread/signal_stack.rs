//! Each thread's stack for handling the exhaustion of its own. The program is told that it has none.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::registry::Thread;
use crate::arch::PAGE;
use crate::env::{locals, process};
use crate::sys;
use crate::sys::memory::{self, Mapping};

/// What the kernel's frame and our own handlers need.
const OWN_BYTES: usize = 64 << 10;
/// The program's `SA_ONSTACK` handlers run on it too, and may expect as much as their thread's stack has.
const MOST_BYTES: usize = 8 << 20;
/// Untouched pages cost nothing, except under `mlockall` or a limit on address space.
const MOST_COSTLY_BYTES: usize = 256 << 10;
const ROOMY_LIMIT: usize = 256 * MOST_BYTES;
pub const DISABLED: libc::stack_t =
    libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
/// The kernel takes the stack off the thread while any handler runs, and puts it back when that returns.
/// So a handler that switches to another context keeps its frame, and later ones run where they would without us.
const SS_AUTODISARM: i32 = 1 << 31;
static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);

thread_variable! {
    /// The ends of the one that we installed, or zeros.
    fn installed_signal_stack() -> &Cell<[usize; 2]>;
}

pub(super) fn installed() -> Range<usize> {
    let [start, end] = installed_signal_stack().get();
    start..end
}

/// A mapping that a thread state keeps from one thread to the next.
pub struct Kept {
    mapping: Mapping,
    /// The size of the thread's own stack that it was made for.
    beside: usize,
}

impl Kept {
    fn map(beside: usize) -> Option<Self> {
        // There is only one main thread, so a roomy limit can spare the addresses for it.
        let is_main = locals::thread_id().get() == process::id();
        let is_limited = sys::limit(libc::RLIMIT_AS).is_some_and(|limit| !is_main || limit < ROOMY_LIMIT);
        let is_costly = is_limited || memory::locks_new_mappings();
        let most = if is_costly { MOST_COSTLY_BYTES } else { MOST_BYTES };
        let mapping = Mapping::stack(most.min(beside.next_multiple_of(PAGE) + OWN_BYTES)).ok()?;
        Some(Self { mapping, beside })
    }
}

pub fn current() -> Option<libc::stack_t> {
    sys::signal_stack().ok()
}

/// # Safety
/// The range stays mapped, and is given to no other thread, while it is installed.
unsafe fn arm(stack: Range<usize>) {
    // A jump out of any handler leaves such a stack off for good, and main threads do jump. So they wait for the need.
    let disarms = HAS_HANDLERS.load(Relaxed) || locals::thread_id().get() != process::id();
    let described = |ss_flags| libc::stack_t { ss_sp: stack.start as *mut _, ss_flags, ss_size: stack.len() };
    // SAFETY: the description is of that range, which outlasts its use.
    let set = |flags| unsafe { sys::set_signal_stack(&described(flags)) }.is_ok();
    if disarms && set(SS_AUTODISARM) || set(0) {
        installed_signal_stack().set([stack.start, stack.end]);
    }
}

/// Installs ours unless the thread has one.
pub fn install(thread: &Thread) {
    if current().is_none_or(|stack| is_enabled(&stack)) {
        return;
    }
    let Some(mut kept) = thread.signal_stack.lock() else { return };
    let beside = locals::stack().len();
    // One that this thread has had may be in use, since the kernel takes it off while a handler runs.
    if kept.as_ref().is_none_or(|kept| kept.beside < beside && installed().is_empty()) {
        *kept = Kept::map(beside);
    }
    if let Some(kept) = &*kept {
        // SAFETY: only a thread that has not had it replaces it, and `remove` leaks one that cannot be taken off.
        unsafe { arm(kept.mapping.range()) };
    }
}

/// The program is installing a handler with `SA_ONSTACK`, which will run on ours where it has no stack of its own.
pub fn expect_handler() {
    HAS_HANDLERS.store(true, Relaxed);
    if current().is_some_and(|stack| is_ours(&stack) && stack.ss_flags == 0) {
        // SAFETY: it is installed already, and only its flags change.
        unsafe { arm(installed()) };
    }
}

/// Does what `sigreturn` would for the thread's signal stack, which is `before`. Returns false if that fails.
///
/// # Safety
/// The running handler's context has saved `before`, and no signal can come until the thread has left that stack.
pub(super) unsafe fn rearm(before: &libc::stack_t) -> bool {
    // SAFETY: the thread had it a moment ago, and no handler will use it while we do.
    before.ss_flags & SS_AUTODISARM == 0 || unsafe { sys::set_signal_stack(before) }.is_ok()
}

/// Whether the address is on the calling thread's one.
pub fn holds(address: usize) -> bool {
    installed().contains(&address)
}

pub fn is_enabled(stack: &libc::stack_t) -> bool {
    stack.ss_flags & libc::SS_DISABLE == 0
}

pub fn is_ours(stack: &libc::stack_t) -> bool {
    is_enabled(stack) && stack.ss_sp as usize == installed().start
}

/// Takes ours off an ending thread, so that the next one can have it.
pub fn remove(thread: &Thread) {
    // SAFETY: installs none.
    let disable = || unsafe { sys::set_signal_stack(&DISABLED) }.is_ok();
    let is_off = current().is_some_and(|stack| !is_ours(&stack) || disable());
    if !is_off && let Some(mut kept) = thread.signal_stack.lock() {
        std::mem::forget(kept.take());
    }
}
