//! Where a call's arguments are: on the stack, above the return address.

use crate::arch::{Registers, WORD};

/// No hooked function whose result is waited for takes more.
pub(super) const WORDS: usize = 7;

/// A copy of a call's first words. A hook can name and change only these.
#[derive(Clone, Copy)]
pub struct Arguments([usize; WORDS]);

impl Arguments {
    /// # Safety
    /// `count` words at `sp` are readable.
    #[inline(always)]
    pub unsafe fn at(sp: usize, count: usize) -> Self {
        // SAFETY: it is one of those words.
        let word = |position: usize| unsafe { *((sp + WORD * position) as *const usize) };
        Self(std::array::from_fn(|position| if position < count { word(position) } else { 0 }))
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

    /// Calls a function with these arguments.
    ///
    /// # Safety
    /// The function takes no more than seven words, and calling it with these is sound.
    pub unsafe fn pass_to(&self, function: usize, _caller: Registers) -> usize {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e, f, g] = self.0;
        // SAFETY: the calling convention lets a function ignore the arguments past its own.
        unsafe { std::mem::transmute::<usize, Function>(function)(a, b, c, d, e, f, g) }
    }
}
