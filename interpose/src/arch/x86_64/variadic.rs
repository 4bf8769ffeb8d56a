//! The System V `va_list`.

use super::WORD;
use super::stubs::SavedCall;

const INTEGERS_END: u32 = 48;
const VECTORS_END: u32 = INTEGERS_END + 8 * 16;

/// How an argument is passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Double,
    LongDouble,
}

/// Copying one is `va_copy`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct VaList {
    integer_offset: u32,
    vector_offset: u32,
    overflow_area: usize,
    save_area: usize,
}

impl VaList {
    /// `va_start` for a call with `named` integer arguments before the `...`.
    pub fn after(call: &SavedCall, named: usize) -> Self {
        Self {
            integer_offset: (named * WORD) as u32,
            vector_offset: INTEGERS_END,
            overflow_area: call.caller().sp,
            save_area: std::ptr::from_ref(call) as usize,
        }
    }

    /// A list of these integers or pointers, which must outlive it.
    pub fn of(words: &[usize]) -> Self {
        Self {
            integer_offset: INTEGERS_END,
            vector_offset: VECTORS_END,
            overflow_area: words.as_ptr() as usize,
            save_area: 0,
        }
    }

    /// Steps over an argument and returns its address.
    pub fn advance(&mut self, class: Class) -> usize {
        let (offset, end, step) = match class {
            Class::Integer => (&mut self.integer_offset, INTEGERS_END, 8),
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
