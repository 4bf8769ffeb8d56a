//! All that is known about a slot, in one word that lives away from the block.

#![forbid(unsafe_code)]

use cutrace_format::StackId;

use crate::env::STACK_BITS;

/// Which functions a block must be freed with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Malloc = 1,
    New = 2,
    NewArray = 3,
}

impl Family {
    pub const fn function(self) -> &'static str {
        match self {
            Self::Malloc => "malloc",
            Self::New => "operator new",
            Self::NewArray => "operator new[]",
        }
    }
}

const FAMILY_SHIFT: u32 = 16;
const FAMILY_BITS: u32 = 2;
const FAMILY: u64 = 3 << FAMILY_SHIFT;
const FREED: u64 = 1 << 18;
/// Damage to this slot has been reported, and is not to be again.
const EXCUSED: u64 = 1 << 19;
/// In a live word this turns [`EXCUSED`] into a mere detour: the device may use the block, so its free takes the
/// general path. It lies where a freed word has its stack.
const WATCHED: u64 = 1 << 63;
const STATE: u64 = FAMILY | FREED | EXCUSED;
const ALLOCATED_SHIFT: u32 = 20;
const FREED_SHIFT: u32 = ALLOCATED_SHIFT + STACK_BITS;

/// From the lowest bit: the size (16), the family (2), two flags, and the stacks of the allocation
/// and the free. Zero is a slot that was never used.
///
/// A live block of an aligned `new` has 0 for its family, so that no fast path takes it. In place of the free's
/// stack it has its family (2) and the logarithm of its alignment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Word(pub u64);

impl Word {
    #[inline(always)]
    pub fn live(size: u16, family: Family, stack: StackId) -> Self {
        Self(u64::from(size) | (family as u64) << FAMILY_SHIFT | u64::from(stack) << ALLOCATED_SHIFT)
    }

    pub fn with_alignment(self, alignment: usize) -> Self {
        let details = self.family() as u64 | u64::from(alignment.trailing_zeros()) << FAMILY_BITS;
        Self(self.0 & !FAMILY | details << FREED_SHIFT)
    }

    /// What an aligned `new` was asked for.
    pub fn alignment(self) -> Option<usize> {
        let logarithm = (self.0 & !WATCHED) >> FREED_SHIFT >> FAMILY_BITS;
        if self.is_live() && self.0 & FAMILY == 0 { Some(1 << logarithm) } else { None }
    }

    /// For a live block.
    pub fn without_alignment(self) -> Self {
        Self(self.0 & ((1 << FREED_SHIFT) - 1) | (self.family() as u64) << FAMILY_SHIFT)
    }

    /// For a block without an alignment.
    #[inline(always)]
    pub fn freed(self, stack: StackId) -> Self {
        Self(self.0 & !(EXCUSED | WATCHED) | FREED | u64::from(stack) << FREED_SHIFT)
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    pub fn is_unused(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn is_freed(self) -> bool {
        self.0 & FREED != 0
    }

    pub fn is_live(self) -> bool {
        !self.is_unused() && !self.is_freed()
    }

    pub fn is_excused(self) -> bool {
        self.0 & EXCUSED != 0 && (self.is_freed() || self.0 & WATCHED == 0)
    }

    pub fn excused(self) -> Self {
        Self(if self.is_freed() { self.0 } else { self.0 & !WATCHED } | EXCUSED)
    }

    pub fn watched(self) -> Self {
        if self.is_live() && !self.is_excused() { Self(self.0 | EXCUSED | WATCHED) } else { self }
    }

    /// Live, of this family, and with nothing special about it.
    #[inline(always)]
    pub fn is_plain(self, family: Family) -> bool {
        self.0 & STATE == (family as u64) << FAMILY_SHIFT
    }

    pub fn family(self) -> Family {
        let shift = if self.0 & FAMILY == 0 { FREED_SHIFT } else { FAMILY_SHIFT };
        match self.0 >> shift & 3 {
            2 => Family::New,
            3 => Family::NewArray,
            _ => Family::Malloc,
        }
    }

    #[inline(always)]
    pub fn allocated_at(self) -> StackId {
        (self.0 >> ALLOCATED_SHIFT) as u32 & ((1 << STACK_BITS) - 1)
    }

    pub fn freed_at(self) -> StackId {
        if self.is_freed() { (self.0 >> FREED_SHIFT) as u32 } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alignment_leaves_the_rest_as_it_was() {
        let plain = Word::live(0, Family::NewArray, 0);
        for alignment in [1, 64, 1 << 30] {
            let aligned = plain.with_alignment(alignment);
            assert_eq!((aligned.alignment(), aligned.family()), (Some(alignment), Family::NewArray));
            assert!(aligned.is_live() && !aligned.is_plain(Family::NewArray) && aligned.freed_at() == 0);
            assert_eq!((aligned.without_alignment(), plain.alignment()), (plain, None));
        }
    }
}
