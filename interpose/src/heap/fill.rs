//! The word that fills a slot around its block, and all of it once the block is freed.
//!
//! ```text
//! byte   7        6        5        4        3        2        1        0
//!        10000hhh 100hhhhh 10000hhh 100hhhhh 10000hhh 100hhhhh 10000hhh 0x86      h: a hash of the slot's address
//! ```
//!
//! No byte is ASCII or a small integer. As a pointer the word is not canonical, and as floating-point numbers of any
//! width it is tiny, so that adding to it shows. The hash leads from a crash on the word back to its slot.

#![forbid(unsafe_code)]

use crate::sys::table::SPREAD;

/// The fill without a hash, for memory that is no slot's.
pub const PATTERN: u8 = 0x86;
const PLAIN: u64 = u64::from_ne_bytes([PATTERN; 8]);
/// A 32-bit pointer has too few bits to name a slot.
const HASH: u64 = if usize::BITS == 64 { 0x071f_071f_071f_0700 } else { 0 };
/// A program may have added a field's offset to the word before it used it as a pointer.
const REACH: usize = 1 << 14;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fill(pub u64);

impl Fill {
    /// For the slot whose block starts here.
    #[inline(always)]
    pub fn of(start: usize) -> Self {
        Self((start as u64).wrapping_mul(SPREAD) & HASH | PLAIN & !HASH)
    }

    /// The eight bytes from an address on. The word itself lies at multiples of eight.
    #[inline(always)]
    pub fn at(self, address: usize) -> u64 {
        self.0.rotate_right((address as u32).wrapping_mul(8))
    }

    /// How far a pointer is from the word, if it may have been made from it.
    pub fn distance_to(self, pointer: usize) -> Option<usize> {
        Some((self.0 as usize).abs_diff(pointer)).filter(|distance| *distance < REACH)
    }

    /// Whether a pointer may have been made from any slot's word.
    pub fn resembles(pointer: usize) -> bool {
        Self(pointer as u64 & HASH & !0xffff | PLAIN & !HASH).distance_to(pointer).is_some()
    }

    pub const fn names_its_slot() -> bool {
        HASH != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_many_slots() -> impl Iterator<Item = Fill> {
        (0..20_000).map(|index| Fill::of(0x7f12_3440 + 48 * index))
    }

    #[test]
    fn adding_a_small_number_changes_it() {
        for Fill(word) in of_many_slots() {
            let singles = [word as u32, (word >> 32) as u32].map(f32::from_bits);
            assert!(singles.iter().all(|single| single + 1e-30 != *single));
            assert!(f64::from_bits(word) + 1e-250 != f64::from_bits(word));
            assert!(word.to_le_bytes().iter().all(|byte| (0x80..0xa0).contains(byte)));
        }
    }

    #[test]
    fn a_pointer_near_it_is_recognised() {
        for fill in of_many_slots() {
            let member = fill.0 as usize + 1000;
            assert!(Fill::resembles(member) && fill.distance_to(member) == Some(1000));
        }
        assert!(![0, usize::MAX, usize::MAX / 255 * 0x41].into_iter().any(Fill::resembles));
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn slots_differ() {
        assert!(std::collections::BTreeSet::from_iter(of_many_slots().map(|fill| fill.0)).len() > 19_980);
    }
}
