//! Each thread's stack for handling the exhaustion of its own. The program is told that it has none.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use crate::arch::PAGE;
use crate::process::locals;
use crate::process::thread::Thread;
use crate::sys::{self, memory};

/// The program's `SA_ONSTACK` handlers run on it too, and may expect a whole stack. Untouched pages cost
/// nothing, except under a limit on address space.
static BYTES: OnceLock<usize> = OnceLock::new();
pub const DISABLED: libc::stack_t =
    libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

fn bytes() -> usize {
    *BYTES.get_or_init(|| if sys::limit(libc::RLIMIT_AS).is_some() { 256 << 10 } else { 8 << 20 })
}

fn map() -> Option<usize> {
    let start = memory::map(bytes(), memory::READ_WRITE, libc::MAP_NORESERVE | libc::MAP_STACK).ok()?;
    // SAFETY: the page is our own. A guard by `mprotect` would halve the number of threads that fit the kernel's limit on mappings.
    let _ = unsafe { memory::advise(start..start + PAGE, memory::MADV_GUARD_INSTALL) };
    Some(start)
}

/// Installs ours unless the thread has one.
pub fn install(thread: &Thread) {
    // SAFETY: only asks.
    if !unsafe { sys::signal_stack(None) }.is_ok_and(|stack| stack.ss_flags & libc::SS_DISABLE != 0) {
        return;
    }
    let kept = Some(thread.signal_stack.load(Relaxed)).filter(|start| *start != 0);
    let Some(start) = kept.or_else(map) else { return };
    thread.signal_stack.store(start, Relaxed);
    // SAFETY: never unmapped, and not given to another thread while it is installed.
    if unsafe { sys::signal_stack(Some(&libc::stack_t { ss_sp: start as *mut _, ss_flags: 0, ss_size: bytes() })) }
        .is_ok()
    {
        locals::get().signal_stack.set(start);
    }
}

pub fn is_ours(stack: &libc::stack_t) -> bool {
    stack.ss_flags & libc::SS_DISABLE == 0 && stack.ss_sp as usize == locals::get().signal_stack.get()
}

/// Takes ours off an ending thread, so that the next one can have it.
pub fn remove(thread: &Thread) {
    // SAFETY: installs none.
    let is_off = unsafe {
        sys::signal_stack(None).is_ok_and(|stack| !is_ours(&stack) || sys::signal_stack(Some(&DISABLED)).is_ok())
    };
    if !is_off {
        thread.signal_stack.store(0, Relaxed);
    }
}
