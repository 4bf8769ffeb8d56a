//! A call's arguments, taken one by one as the types that its row's shape asks for.

use std::marker::PhantomData;
use std::ops::Deref;

use super::Pointer;
use crate::arch::WORD;
use crate::arch::arguments::Arguments;
use crate::arch::variadic::{Class, VaList};

/// A type that a row can give to a parameter.
pub trait Parameter<'a> {
    /// # Safety
    /// `word` is the argument at `position` of a call that lasts for `'a`, and the function takes this type there.
    unsafe fn from_argument(word: usize, position: usize) -> Self;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Parameter<'_> for $type {
            #[inline(always)]
            unsafe fn from_argument(word: usize, _: usize) -> Self {
                word as Self
            }
        }
    )*};
}
numbers!(u8, i32, u32, isize, usize);

impl<'a> Parameter<'a> for Pointer<'a> {
    #[inline(always)]
    unsafe fn from_argument(word: usize, _: usize) -> Self {
        // SAFETY: the function takes a pointer here, and the program gave this one.
        unsafe { Self::assume(word) }
    }
}

/// An argument that a shape may replace for the real function.
#[derive(Clone, Copy)]
pub struct Argument<T> {
    value: T,
    pub(super) position: usize,
}

impl<T> Deref for Argument<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'a, T: Parameter<'a>> Parameter<'a> for Argument<T> {
    #[inline(always)]
    unsafe fn from_argument(word: usize, position: usize) -> Self {
        // SAFETY: it stands for a `T`, which is what the function takes.
        Self { value: unsafe { T::from_argument(word, position) }, position }
    }
}

/// A variadic function's remaining arguments. Copying one is `va_copy`.
#[derive(Clone, Copy)]
pub struct List<'a>(pub(super) VaList, PhantomData<&'a ()>);

impl<'a> List<'a> {
    pub fn of(pointers: &'a [Pointer]) -> Self {
        Self(VaList::at(pointers.as_ptr() as usize), PhantomData)
    }

    /// Takes an argument that the format, or the function itself, says is there. A number is the result's address.
    pub fn take(&mut self, class: Class) -> Pointer<'a> {
        // SAFETY: the list leads to where the program put its arguments, which the real function reads too.
        unsafe { Pointer::assume(self.0.advance(class)) }.load()
    }
}

impl<'a> Parameter<'a> for List<'a> {
    unsafe fn from_argument(word: usize, _: usize) -> Self {
        // SAFETY: the function takes a `va_list` here.
        Self(unsafe { VaList::from_argument(word) }, PhantomData)
    }
}

pub struct Parameters<'a> {
    arguments: &'a Arguments,
    /// The same from the first on, with those that follow them on the stack.
    all: VaList,
    position: usize,
}

impl<'a> Parameters<'a> {
    #[inline(always)]
    pub fn new(arguments: &'a Arguments, all: VaList) -> Self {
        Self { arguments, all, position: 0 }
    }

    #[inline(always)]
    pub fn skip(&mut self) {
        self.position += 1;
    }

    /// For a parameter that may be wider than a word.
    #[inline(always)]
    pub fn skip_whole<T>(&mut self) {
        self.position += size_of::<T>().div_ceil(WORD);
    }

    /// # Safety
    /// These are the arguments of a call that is running, and the function's next parameter is a `T`.
    #[inline(always)]
    pub unsafe fn take<T: Parameter<'a>>(&mut self) -> T {
        let position = self.position;
        self.position += 1;
        // SAFETY: the call lends us its arguments for `'a`, and takes a `T` at this position.
        unsafe { T::from_argument(self.arguments.get(position), position) }
    }

    /// # Safety
    /// These are the arguments of a call that is running, and the function's next parameter is `...`.
    pub unsafe fn rest(&self) -> List<'a> {
        let mut rest = self.all;
        for _ in 0..self.position {
            rest.advance(Class::Integer);
        }
        List(rest, PhantomData)
    }
}
