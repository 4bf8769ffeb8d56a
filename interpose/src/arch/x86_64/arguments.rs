//! Where a call's integer and pointer arguments are.

use crate::arch::Registers;

/// A call's first arguments, by position. A hook can name and change only these.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Arguments([usize; 6]);

impl Arguments {
    /// For a direct entry point. Clearing what the function does not take frees those registers.
    #[inline(always)]
    pub fn first(count: usize, registers: [usize; 4]) -> Self {
        let taken = |position: usize| if position < count { registers[position] } else { 0 };
        Self([taken(0), taken(1), taken(2), taken(3), 0, 0])
    }

    /// An argument that is narrower than a word leaves the rest of it undefined.
    #[inline(always)]
    pub fn get(&self, position: usize) -> usize {
        self.0[position]
    }

    #[inline(always)]
    pub fn set(&mut self, position: usize, word: usize) {
        self.0[position] = word;
    }

    /// Calls a function with these arguments, and a seventh from the stack of `caller`.
    ///
    /// # Safety
    /// The call that `caller` made has not returned. The function takes no more than seven integers or pointers,
    /// and calling it with these is sound.
    pub unsafe fn pass_to(&self, function: usize, caller: Registers) -> usize {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e, f] = self.0;
        // SAFETY: a running function's stack pointer points into its frame, and the calling convention lets
        // a function ignore the arguments past its own.
        unsafe { std::mem::transmute::<usize, Function>(function)(a, b, c, d, e, f, *(caller.sp as *const usize)) }
    }
}
