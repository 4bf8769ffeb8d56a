//! The library's thread-local variables. All zero is their initial state.

use std::cell::Cell;
use std::ops::Range;

use super::thread::Thread;
use crate::arch;
use crate::crash::HandledFault;

pub struct Locals {
    /// The state that the thread's hooks work with, between its first hook and its last destructor.
    pub thread: Cell<Option<&'static Thread>>,
    pub id: Cell<u32>,
    /// Counts the rounds of thread-specific destructors that have run.
    pub exit_rounds: Cell<u8>,
    /// The next fatal signal is the consequence of a finding, and not one itself.
    pub is_explained: Cell<bool>,
    stack: Cell<(usize, usize)>,
    /// The start of the signal stack that we installed, or 0.
    pub signal_stack: Cell<usize>,
    /// The latest faults that went to the program's handlers, newest first.
    pub handled_faults: Cell<[HandledFault; 3]>,
    pub cuda: Cell<usize>,
}

const _: () = assert!(size_of::<Locals>() <= arch::THREAD_STORAGE_BYTES && align_of::<Locals>() <= 8);

#[inline(always)]
pub fn get() -> &'static Locals {
    // SAFETY: the thread's own zeroed bytes. `Locals` is not `Sync`, so the reference stays on the thread.
    unsafe { &*(arch::thread_storage() as *const Locals) }
}

impl Locals {
    /// The addresses that the thread's own stack may have.
    pub fn stack(&self) -> Range<usize> {
        self.stack.get().0..self.stack.get().1
    }

    pub fn set_stack(&self, stack: Range<usize>) {
        self.stack.set((stack.start, stack.end));
    }
}
