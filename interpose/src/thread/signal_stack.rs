//! Each thread's stack for handling the exhaustion of its own. The program is told that it has none.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::registry::Thread;
use crate::arch::PAGE;
use crate::env::{locals, process};
use crate::sys::{self, memory};

/// The program's `SA_ONSTACK` handlers run on it too, and may expect a whole stack. Untouched pages cost
/// nothing, except under a limit on address space.
static BYTES: OnceLock<usize> = OnceLock::new();
pub const DISABLED: libc::stack_t =
    libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
/// The kernel takes the stack off the thread while any handler runs, and puts it back when that returns.
/// So a handler that switches to another context keeps its frame, and later ones run where they would without us.
const SS_AUTODISARM: i32 = 1 << 31;
static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);

thread_variable! {
    /// The start of the one that we installed, or 0.
    fn installed_signal_stack() -> &Cell<usize>;
}

fn bytes() -> usize {
    *BYTES.get_or_init(|| if sys::limit(libc::RLIMIT_AS).is_some() { 256 << 10 } else { 8 << 20 })
}

fn map() -> Option<usize> {
    let start = memory::map(bytes(), memory::READ_WRITE, libc::MAP_NORESERVE | libc::MAP_STACK).ok()?;
    // SAFETY: the page is our own. A guard by `mprotect` would halve the number of threads that fit the kernel's limit on mappings.
    let _ = unsafe { memory::advise(start..start + PAGE, memory::MADV_GUARD_INSTALL) };
    Some(start)
}

pub fn current() -> Option<libc::stack_t> {
    // SAFETY: only asks.
    unsafe { sys::signal_stack(None) }.ok()
}

fn arm(start: usize) {
    // A jump out of any handler leaves such a stack off for good, and main threads do jump. So they wait for the need.
    let disarms = HAS_HANDLERS.load(Relaxed) || locals::thread_id().get() != process::id();
    // SAFETY: never unmapped, and not given to another thread while it is installed.
    let set = |ss_flags| unsafe {
        sys::signal_stack(Some(&libc::stack_t { ss_sp: start as *mut _, ss_flags, ss_size: bytes() })).is_ok()
    };
    if disarms && set(SS_AUTODISARM) || set(0) {
        installed_signal_stack().set(start);
    }
}

/// Installs ours unless the thread has one.
pub fn install(thread: &Thread) {
    if current().is_none_or(|stack| is_enabled(&stack)) {
        return;
    }
    let kept = Some(thread.signal_stack.load(Relaxed)).filter(|start| *start != 0);
    if let Some(start) = kept.or_else(map) {
        thread.signal_stack.store(start, Relaxed);
        arm(start);
    }
}

/// The program is installing a handler with `SA_ONSTACK`, which will run on ours where it has no stack of its own.
pub fn expect_handler() {
    HAS_HANDLERS.store(true, Relaxed);
    if let Some(ours) = current().filter(|stack| is_ours(stack) && stack.ss_flags == 0) {
        arm(ours.ss_sp as usize);
    }
}

/// Whether the address is on the calling thread's one.
pub fn holds(address: usize) -> bool {
    let start = installed_signal_stack().get();
    start != 0 && address.wrapping_sub(start) < bytes()
}

pub fn is_enabled(stack: &libc::stack_t) -> bool {
    stack.ss_flags & libc::SS_DISABLE == 0
}

pub fn is_ours(stack: &libc::stack_t) -> bool {
    is_enabled(stack) && stack.ss_sp as usize == installed_signal_stack().get()
}

/// Takes ours off an ending thread, so that the next one can have it.
pub fn remove(thread: &Thread) {
    // SAFETY: installs none.
    let is_off =
        current().is_some_and(|stack| !is_ours(&stack) || unsafe { sys::signal_stack(Some(&DISABLED)) }.is_ok());
    if !is_off {
        thread.signal_stack.store(0, Relaxed);
    }
}
