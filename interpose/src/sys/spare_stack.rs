//! Reporting takes kilobytes of stack, which a signal stack or a small thread may not have.

use std::ops::Range;

use super::memory::Mapping;
use super::signal_mask;
use crate::arch;

const BYTES: usize = 256 << 10;
/// What a main thread usually has.
const LARGE_BYTES: usize = 8 << 20;

thread_variable! {
    fn spare_stack_ends() -> &Cell<[usize; 2]>;
}

/// The one that the thread is on, or an empty range.
pub fn current() -> Range<usize> {
    let [start, end] = spare_stack_ends().get();
    start..end
}

/// Runs `work` on a stack of its own. Signals are blocked meanwhile: their handlers expect the stack that
/// they know. Where either cannot be had, it runs on the current one.
pub fn run(work: &mut dyn FnMut()) {
    run_on(BYTES, work);
}

/// The same with room for a parser or a compiler.
pub fn run_large<T>(work: impl FnOnce() -> T) -> T {
    let (mut work, mut result) = (Some(work), None);
    run_on(LARGE_BYTES, &mut || result = work.take().map(|work| work()));
    result.expect("the work has run")
}

#[inline(never)]
fn run_on(bytes: usize, work: &mut dyn FnMut()) {
    // The trace file may be cut under us, and that has to be handled.
    let block = || signal_mask(libc::SIG_SETMASK, !(1 << (libc::SIGBUS - 1)));
    let Ok((stack, before)) = Mapping::scratch(bytes).and_then(|stack| Ok((stack, block()?))) else { return work() };
    let outer = spare_stack_ends().replace([stack.start(), stack.range().end]);
    // SAFETY: the mapping is ours until the call returns.
    unsafe { arch::call_on_stack(stack.range().end, work) };
    spare_stack_ends().set(outer);
    let _ = signal_mask(libc::SIG_SETMASK, before);
}
