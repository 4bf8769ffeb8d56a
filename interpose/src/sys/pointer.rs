//! The program's pointers, as a type of their own.
//!
//! An integer is never read through. A [`Pointer`] is, because of where it comes from: the program gave it
//! to a function that is about to use it. Only an entry point can say so, and what is derived from one (an
//! offset, or a pointer that is loaded through it) has the same standing. A hook touches only what its
//! function would, so a fault here is the fault that the program would have had.
//!
//! Where the function is the kernel's, a bad pointer is an error and no fault. A [`Probe`] is for those:
//! it asks before it reads.

use std::ffi::CStr;
use std::marker::PhantomData;

use super::memory::{is_readable, page_start};
use crate::arch::{PAGE, WORD, vector};

/// A pointer that the program gave to a call, and that is good for as long as that call runs.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Pointer<'a>(usize, PhantomData<&'a ()>);

/// A type that can be loaded from the program's memory.
///
/// # Safety
/// Any bytes are a value of it, and it has no pointers but [`Pointer`]s.
pub unsafe trait Plain<'a>: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: each is an integer, or the wrapper of one that the trait allows.
        unsafe impl<'a> Plain<'a> for $type {}
    )*};
}
plain!(u8, u16, u32, u64, usize, i32, i64, Pointer<'a>);

impl<'a> Pointer<'a> {
    /// # Safety
    /// The program gave the address to a call that lasts for `'a`, in a place where that takes a pointer.
    #[inline(always)]
    pub const unsafe fn assume(address: usize) -> Self {
        Self(address, PhantomData)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn non_null(self) -> Option<Self> {
        if self.is_null() { None } else { Some(self) }
    }

    #[inline(always)]
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes), PhantomData)
    }

    #[inline(always)]
    pub fn load<T: Plain<'a>>(self) -> T {
        // SAFETY: the call reads here too, and any bytes are a `T`.
        unsafe { (self.0 as *const T).read_unaligned() }
    }

    pub fn store<T: Plain<'a>>(self, value: T) {
        // SAFETY: the call writes here too. It is the program's memory, to which we hold no reference.
        unsafe { (self.0 as *mut T).write_unaligned(value) }
    }

    /// The character at `index` of a string whose characters have `unit` bytes.
    #[inline]
    pub fn character(self, unit: usize, index: usize) -> u32 {
        let place = self.offset(index * unit);
        if unit == 1 { place.load::<u8>().into() } else { place.load() }
    }

    #[inline(always)]
    pub fn as_string(self) -> &'a CStr {
        // SAFETY: the call takes it as a string, so it has a terminator and stays as it is meanwhile.
        unsafe { CStr::from_ptr(self.0 as *const _) }
    }

    /// `memmove`, which returns this address.
    #[inline(always)]
    pub fn copy_from(self, from: Pointer, bytes: usize) -> usize {
        // SAFETY: the call reads the one and writes the other, and both ways of copying allow an overlap.
        unsafe {
            if vector::move_short(self.0, from.0, bytes) {
                self.0
            } else {
                libc::memmove(self.0 as *mut _, from.0 as *const _, bytes) as usize
            }
        }
    }

    pub fn copy_from_slice(self, bytes: &[u8]) {
        // SAFETY: the call writes here too, and the copy allows an overlap.
        unsafe { (self.0 as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    #[inline(always)]
    pub fn fill(self, byte: u8, bytes: usize) {
        // SAFETY: the call writes these bytes too.
        unsafe { (self.0 as *mut u8).write_bytes(byte, bytes) }
    }

    /// `memcmp`.
    #[inline(always)]
    pub fn compare(self, other: Pointer, bytes: usize) -> i32 {
        // SAFETY: the call reads these bytes of both.
        unsafe {
            match vector::compare_short(self.0, other.0, bytes) {
                Some(difference) => difference,
                None => libc::memcmp(self.0 as *const _, other.0 as *const _, bytes),
            }
        }
    }

    /// The index of the first byte where two strings differ or end, or `most` if that comes first.
    #[inline(always)]
    pub fn common_prefix(self, other: Pointer, most: usize) -> usize {
        // SAFETY: the call compares the same strings as far.
        unsafe { vector::common_prefix(self.0, other.0, most) }
    }
}

/// Reads what the kernel is about to, without a fault. It asks once for each page that it comes to.
#[derive(Clone, Default)]
pub struct Probe {
    readable_page: Option<usize>,
}

impl Probe {
    /// For memory of which the page that holds `address` is known to be readable.
    pub fn knowing(address: usize) -> Self {
        Self { readable_page: Some(page_start(address)) }
    }

    fn is_readable(&mut self, address: usize) -> bool {
        let page = Some(page_start(address));
        if page != self.readable_page && !is_readable(address) {
            return false;
        }
        self.readable_page = page;
        true
    }

    /// `T` is no larger than a page.
    pub fn load<'a, T: Plain<'a>>(&mut self, pointer: Pointer<'a>) -> Option<T> {
        let last = pointer.0.checked_add(size_of::<T>() - 1)?;
        if self.is_readable(pointer.0) && self.is_readable(last) { Some(pointer.load()) } else { None }
    }

    /// A string's length. The error is how many bytes could be read, up to `most`, with no terminator among them.
    pub fn string_length(&mut self, string: Pointer, most: usize) -> Result<usize, usize> {
        let mut length = 0;
        while length < most && self.is_readable(string.offset(length).0) {
            let end = most.min(length + PAGE - string.offset(length).0 % PAGE);
            if let Some(terminator) = (length..end).find(|index| string.character(1, *index) == 0) {
                return Ok(terminator);
            }
            length = end;
        }
        Err(length)
    }
}

/// An array of strings that ends in a null, all of which has been found readable.
#[derive(Clone, Copy)]
pub struct Strings<'a>(Pointer<'a>);

impl<'a> Strings<'a> {
    /// A null array is an empty one, as it is for the kernel.
    pub fn if_readable(array: Pointer<'a>) -> Option<Self> {
        let (mut entries, mut strings) = (Probe::default(), Probe::default());
        let mut entry = array;
        while !array.is_null()
            && let Some(string) = entries.load::<Pointer>(entry)?.non_null()
        {
            strings.string_length(string, usize::MAX).ok()?;
            entry = entry.offset(WORD);
        }
        Some(Self(array))
    }

    pub fn iter(self) -> impl Iterator<Item = &'a CStr> + Clone {
        let entry = move |index: usize| self.0.non_null()?.offset(index * WORD).load::<Pointer>().non_null();
        (0..).map_while(entry).map(Pointer::as_string)
    }
}

/// An address for a real function, which we cannot read through: a [`Pointer`], or memory of our own.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Lent<'a>(usize, PhantomData<&'a ()>);

impl<'a> Lent<'a> {
    /// For a function that only reads it.
    pub fn of<T: ?Sized>(own: &'a T) -> Self {
        Self(std::ptr::from_ref(own).cast::<u8>() as usize, PhantomData)
    }

    pub fn of_mut<T: ?Sized>(own: &'a mut T) -> Self {
        Self(std::ptr::from_mut(own).cast::<u8>() as usize, PhantomData)
    }

    pub fn address(self) -> usize {
        self.0
    }
}

impl<'a> From<Pointer<'a>> for Lent<'a> {
    fn from(pointer: Pointer<'a>) -> Self {
        Self(pointer.0, PhantomData)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::memory::{READ_WRITE, map, protect};

    /// The last `bytes` of a page of `x`, which an unreadable page follows.
    fn before_a_gap(bytes: usize) -> Pointer<'static> {
        let start = map(2 * PAGE, READ_WRITE, 0).unwrap();
        // SAFETY: the pages are this test's own, and are never unmapped.
        let page = unsafe {
            protect(start + PAGE..start + 2 * PAGE, libc::PROT_NONE).unwrap();
            Pointer::assume(start)
        };
        page.fill(b'x', PAGE);
        page.offset(PAGE - bytes)
    }

    #[test]
    fn a_probe_stops_at_an_unreadable_page() {
        let (end, mut probe) = (before_a_gap(6), Probe::default());
        assert_eq!((probe.load::<u32>(end), probe.load::<u64>(end)), (Some(0x7878_7878), None));
        assert_eq!((probe.string_length(end, 100), probe.string_length(end, 4)), (Err(6), Err(4)));
        end.offset(5).store(0u8);
        assert_eq!(probe.string_length(end, 100), Ok(5));
    }

    #[test]
    fn an_array_is_readable_only_with_every_terminator() {
        let (array, string) = (before_a_gap(2 * WORD), before_a_gap(3));
        let count = || Strings::if_readable(array).map(|strings| strings.iter().count());
        array.store(string);
        array.offset(WORD).store(0usize);
        assert_eq!(count(), None);
        string.offset(2).store(0u8);
        assert_eq!(count(), Some(1));
        array.offset(WORD).store(string);
        assert_eq!(count(), None);
    }
}
