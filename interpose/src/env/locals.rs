//! What is known of the calling thread itself.

use std::ops::Range;

use super::identity;
use crate::arch;

thread_variable! {
    /// The kernel's id, from the thread's first hook on.
    pub fn thread_id() -> &Cell<u32>;
}

thread_variable! {
    fn stack_ends() -> &Cell<[usize; 2]>;
}

/// The addresses that the thread's own stack may have.
pub fn stack() -> Range<usize> {
    let [start, end] = stack_ends().get();
    start..end
}

pub fn set_main_stack_size(size: usize) {
    let top = identity::main_stack_top();
    stack_ends().set([top.saturating_sub(size), top]);
}

/// glibc keeps any other thread's descriptor at the top of its stack, within the size that was asked for.
pub fn set_stack_size(size: usize) {
    let top = arch::thread_pointer();
    stack_ends().set([top.saturating_sub(size.saturating_sub(arch::PAGE)), top]);
}

/// Whether all of `start..` up to the stack's top is surely mapped, because the calling code runs below it.
#[inline]
pub fn is_in_live_frame(start: usize) -> bool {
    let (own, here) = (stack(), arch::Registers::here().sp);
    own.contains(&here) && (here..own.end).contains(&start)
}
