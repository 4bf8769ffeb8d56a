//! Reads the interpreter's structures. They may be damaged, as anything may in a program with a memory error, so no
//! read can end the process: one that fails gives zeros.

use crate::arch::{WORD, forgiving};
use crate::sys::memory::is_readable;

#[derive(Clone, Copy)]
pub enum Memory {
    /// Plain loads, which the library's signal handler completes if they fault.
    Direct,
    /// Asks the kernel before each, for use inside that handler.
    Probed,
}

impl Memory {
    /// The aligned word that holds `address`, which therefore lies within one page.
    #[inline(always)]
    fn word_around(self, address: usize) -> usize {
        self.word(address & !(WORD - 1), 0)
    }

    #[inline(always)]
    pub fn word(self, object: usize, offset: usize) -> usize {
        let address = object.wrapping_add(offset);
        match self {
            Self::Probed if !address.is_multiple_of(WORD) || !is_readable(address) => 0,
            _ => forgiving::load(object, offset),
        }
    }

    pub fn integer(self, object: usize, offset: usize) -> i32 {
        let address = object.wrapping_add(offset);
        (self.word_around(address) >> (8 * (address % WORD))) as i32
    }

    pub fn byte(self, object: usize, offset: usize) -> u8 {
        self.integer(object, offset) as u8
    }

    pub fn bytes(self, start: usize, length: usize) -> impl Iterator<Item = u8> {
        let mut word = 0;
        (start..start.saturating_add(length)).map(move |address| {
            if address == start || address.is_multiple_of(WORD) {
                word = self.word_around(address);
            }
            (word >> (8 * (address % WORD))) as u8
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_any_part_of_a_word_and_zeros_where_there_is_nothing() {
        let words = [u64::from_le_bytes(*b"abcdefgh"), u64::from_le_bytes(*b"ijklmnop")];
        let start = words.as_ptr() as usize;
        assert_eq!(Memory::Probed.bytes(start + 6, 5).collect::<Vec<_>>(), b"ghijk");
        assert_eq!(Memory::Direct.integer(start, 12).to_le_bytes(), *b"mnop");
        assert_eq!(Memory::Probed.word(0, 8), 0);
    }
}
