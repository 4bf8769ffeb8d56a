//! What is known of the calling thread itself.

use std::ops::Range;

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

pub fn set_stack(stack: Range<usize>) {
    stack_ends().set([stack.start, stack.end]);
}
