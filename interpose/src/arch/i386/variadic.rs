//! The `va_list`, which is the next argument's address.

use std::marker::PhantomData;

use super::stubs::SavedCall;
pub use crate::arch::Class;

/// Copying one is `va_copy`.
#[derive(Clone, Copy)]
pub struct VaList(usize);

/// A list in the form in which a function takes it.
#[repr(transparent)]
pub struct Passed<'a>(usize, PhantomData<&'a ()>);

impl Passed<'_> {
    pub fn address(self) -> usize {
        self.0
    }
}

impl VaList {
    /// All of a call's arguments, from the first.
    pub fn of(call: &SavedCall) -> Self {
        Self(call.caller().sp)
    }

    /// A list of the integers or pointers in the array at this address.
    #[inline(always)]
    pub fn at(array: usize) -> Self {
        Self(array)
    }

    /// # Safety
    /// `word` is an argument of type `va_list`, of a call that is running.
    pub unsafe fn from_argument(word: usize) -> Self {
        Self(word)
    }

    pub fn passed(&mut self) -> Passed<'_> {
        Passed(self.0, PhantomData)
    }

    /// Steps over an argument and returns its address.
    pub fn advance(&mut self, class: Class) -> usize {
        let address = self.0;
        self.0 += match class {
            Class::Integer => 4,
            Class::LongLong | Class::Double => 8,
            Class::LongDouble => 12,
        };
        address
    }
}
