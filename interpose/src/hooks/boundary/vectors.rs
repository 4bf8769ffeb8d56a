//! The kernel's structures that hold pointers.

use std::ffi::c_int;

use super::{Lent, Pointer};
use crate::sys::pointer::Plain;

/// `struct iovec`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Vector<'a> {
    pub start: Pointer<'a>,
    pub length: usize,
}

// SAFETY: a `Pointer` and an integer.
unsafe impl<'a> Plain<'a> for Vector<'a> {}

/// `struct msghdr`, with the program's vectors or with ours.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Message<'a, Vectors = Pointer<'a>> {
    pub name: Pointer<'a>,
    pub name_length: u32,
    pub vectors: Vectors,
    pub count: usize,
    pub control: Pointer<'a>,
    pub control_length: usize,
    pub flags: c_int,
}

// SAFETY: `Pointer`s and integers.
unsafe impl<'a> Plain<'a> for Message<'a> {}

const _: () = assert!(size_of::<Message>() == size_of::<libc::msghdr>());

impl<'a> Message<'a> {
    pub fn with_vectors(self, own: &'a [Vector]) -> Message<'a, Lent<'a>> {
        let Self { name, name_length, control, control_length, flags, .. } = self;
        Message { name, name_length, vectors: Lent::of(own), count: own.len(), control, control_length, flags }
    }
}
