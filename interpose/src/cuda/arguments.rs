//! A launch's arguments, where the program keeps them.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::slice;

use super::kernels::Kernel;
use super::types::{EXTRA_BUFFER_POINTER, EXTRA_BUFFER_SIZE, EXTRA_END, Handle};

/// One of the two lists that a launch call takes.
pub type PointerList = *const *const c_void;

/// The arguments of the call that is being served. Only an entry point can vouch for them.
#[derive(Clone, Copy)]
pub struct Arguments<'call> {
    function: Handle,
    /// A pointer to each parameter, or null.
    each: PointerList,
    /// All of them, laid out as the kernel has them.
    packed: Option<&'call [u8]>,
    call: PhantomData<&'call [u8]>,
}

impl<'call> Arguments<'call> {
    /// For the old calls that keep the arguments inside the driver.
    pub fn unknown(function: Handle) -> Self {
        Self { function, each: std::ptr::null(), packed: None, call: PhantomData }
    }

    /// # Safety
    /// `each` and `extra` are null or what `cuLaunchKernel` requires for `function`, and stay so for `'call`.
    pub unsafe fn new(function: Handle, each: PointerList, extra: PointerList) -> Self {
        // SAFETY: `extra` is null or an ended list of options, as this function requires.
        let packed = unsafe { packed_buffer(extra) };
        Self { function, each, packed, call: PhantomData }
    }

    pub fn function(&self) -> Handle {
        self.function
    }

    /// The bytes of one parameter. `None` if `kernel` describes another function, or its layout is unknown.
    pub fn parameter(&self, kernel: &Kernel, index: usize) -> Option<&'call [u8]> {
        let (offset, size) = *kernel.parameters()?.get(index)?;
        if kernel.handle() != self.function {
            return None;
        }
        if let Some(buffer) = self.packed {
            return buffer.get(offset..offset + size);
        }
        if self.each.is_null() {
            return None;
        }
        // SAFETY: the driver says that this function has such a parameter, so the list has a pointer for it.
        let start = unsafe { self.each.add(index).read_unaligned() };
        if start.is_null() {
            return None;
        }
        // SAFETY: the driver is about to copy `size` bytes from there.
        Some(unsafe { slice::from_raw_parts(start.cast(), size) })
    }
}

/// # Safety
/// `extra` is null, or pairs of a key and its value up to `EXTRA_END`. The buffer that they name lasts for `'call`.
unsafe fn packed_buffer<'call>(mut extra: PointerList) -> Option<&'call [u8]> {
    let (mut start, mut size) = (std::ptr::null(), std::ptr::null());
    // SAFETY: each step stays before the list's end, which has not been read yet.
    unsafe {
        while !extra.is_null() && extra.read_unaligned() as u64 != EXTRA_END {
            match extra.read_unaligned() as u64 {
                EXTRA_BUFFER_POINTER => start = extra.add(1).read_unaligned(),
                EXTRA_BUFFER_SIZE => size = extra.add(1).read_unaligned(),
                _ => {}
            }
            extra = extra.add(2);
        }
    }
    if start.is_null() || size.is_null() {
        return None;
    }
    // SAFETY: the size's value points to a `size_t`, and the buffer has that many bytes.
    Some(unsafe { slice::from_raw_parts(start.cast(), size.cast::<usize>().read_unaligned()) })
}
