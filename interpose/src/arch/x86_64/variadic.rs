//! The System V `va_list`.

use super::stubs::SavedCall;
pub use crate::arch::Class;
use crate::arch::WORD;

const INTEGERS_END: u32 = 48;
const VECTORS_END: u32 = INTEGERS_END + 8 * 16;

/// Copying one is `va_copy`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct VaList {
    integer_offset: u32,
    vector_offset: u32,
    overflow_area: usize,
    save_area: usize,
}

/// A list in the form in which a function takes it.
#[repr(transparent)]
pub struct Passed<'a>(&'a mut VaList);

impl Passed<'_> {
    pub fn address(self) -> usize {
        std::ptr::from_mut(self.0) as usize
    }
}

impl VaList {
    /// All of a call's arguments, from the first.
    pub fn of(call: &SavedCall) -> Self {
        Self {
            integer_offset: 0,
            vector_offset: INTEGERS_END,
            overflow_area: call.caller().sp,
            save_area: std::ptr::from_ref(call) as usize,
        }
    }

    /// A list of the integers or pointers in the array at this address.
    #[inline(always)]
    pub fn at(array: usize) -> Self {
        Self { integer_offset: INTEGERS_END, vector_offset: VECTORS_END, overflow_area: array, save_area: 0 }
    }

    /// # Safety
    /// `word` is an argument of type `va_list`, of a call that is running.
    pub unsafe fn from_argument(word: usize) -> Self {
        // SAFETY: such an argument is the address of the caller's list.
        unsafe { *(word as *const Self) }
    }

    pub fn passed(&mut self) -> Passed<'_> {
        Passed(self)
    }

    /// Steps over an argument and returns its address.
    pub fn advance(&mut self, class: Class) -> usize {
        let (offset, end, step) = match class {
            Class::Integer | Class::LongLong => (&mut self.integer_offset, INTEGERS_END, 8),
            Class::Double => (&mut self.vector_offset, VECTORS_END, 16),
            Class::LongDouble => {
                self.overflow_area = self.overflow_area.next_multiple_of(16) + 16;
                return self.overflow_area - 16;
            }
        };
        if *offset < end {
            *offset += step;
            return self.save_area + (*offset - step) as usize;
        }
        self.overflow_area += WORD;
        self.overflow_area - WORD
    }
}
