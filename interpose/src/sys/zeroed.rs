//! Values that start as zeros. Those that live for good are made without touching their pages or the stack.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

use super::arena::ARENA;
use crate::arch::CACHE_LINE;

/// # Safety
/// Bytes that are all zero are a value of the type.
pub unsafe trait Zeroable {}

macro_rules! plain_data {
    ($($type:ty),*) => {$(
        // SAFETY: each is made of numbers, booleans and raw pointers, of which zeros are a value.
        unsafe impl Zeroable for $type {}
    )*};
}
plain_data!(bool, u8, u32, u64, usize, AtomicU8, AtomicU64);
plain_data!(libc::rlimit64, libc::stat64, libc::utsname);
plain_data!(libc::sigaction, libc::siginfo_t, libc::sigset_t, libc::stack_t);

// SAFETY: zeros are `None`.
unsafe impl<T> Zeroable for Option<&T> {}
// SAFETY: zeros are a null pointer, which is an empty one.
unsafe impl<T> Zeroable for Lasting<T> {}
// SAFETY: an array is its elements and nothing else.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

pub fn value<T: Zeroable>() -> T {
    // SAFETY: that is what the trait promises.
    unsafe { std::mem::zeroed() }
}

pub fn forever<T: Zeroable>(count: usize) -> Option<&'static mut [T]> {
    let start = ARENA.cut(count.checked_mul(size_of::<T>())?, align_of::<T>().max(CACHE_LINE))?;
    // SAFETY: the arena's memory is aligned as asked, zeroed, and never handed out again.
    Some(unsafe { std::slice::from_raw_parts_mut(start as *mut T, count) })
}

/// An `Option<&'static T>` that threads share without a lock.
#[repr(transparent)]
pub struct Lasting<T>(AtomicPtr<T>);

fn pointer<T>(value: Option<&'static T>) -> *mut T {
    value.map_or(std::ptr::null_mut(), |value| std::ptr::from_ref(value).cast_mut())
}

impl<T: Sync + 'static> Lasting<T> {
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the only pointers stored here are made from `&'static T`, by `pointer`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        self.0.store(pointer(value), std::sync::atomic::Ordering::Release);
    }

    /// Returns whether it held `expected`, and now holds `new`.
    pub fn replace(&self, expected: Option<&'static T>, new: Option<&'static T>) -> bool {
        self.0.compare_exchange(pointer(expected), pointer(new), AcqRel, Acquire).is_ok()
    }

    /// Makes the value on first use. Fails only without memory.
    #[inline]
    pub fn get_or_make(&self) -> Option<&'static T>
    where
        T: Zeroable,
    {
        if self.get().is_none() {
            let made: &'static [T] = forever(1)?;
            self.replace(None, made.first());
        }
        self.get()
    }
}
