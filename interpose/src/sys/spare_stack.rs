//! Reporting takes kilobytes of stack, which a signal stack or a small thread may not have.

use super::call;
use super::memory::Mapping;
use crate::arch;

const BYTES: usize = 256 << 10;

/// Runs `work` on a stack of its own. Signals are blocked meanwhile: their handlers expect the stack that
/// they know. Where either cannot be had, it runs on the current one.
#[inline(never)]
pub fn run(work: &mut dyn FnMut()) {
    let set_mask = |new: &u64, old: &mut u64| {
        let args = [
            libc::SIG_SETMASK as usize,
            std::ptr::from_ref(new) as usize,
            std::ptr::from_mut(old) as usize,
            size_of::<u64>(),
        ];
        // SAFETY: reads one mask and writes the other.
        unsafe { call(libc::SYS_rt_sigprocmask, args) }
    };
    // The trace file may be cut under us, and that has to be handled.
    let (all_but_sigbus, mut before) = (!(1 << (libc::SIGBUS - 1)), 0);
    let Some(stack) = Mapping::scratch(BYTES).ok().filter(|_| set_mask(&all_but_sigbus, &mut before).is_ok()) else {
        return work();
    };
    // SAFETY: the mapping is ours until the call returns.
    unsafe { arch::call_on_stack(stack.start() + BYTES, work) };
    let _ = set_mask(&before, &mut 0);
}
