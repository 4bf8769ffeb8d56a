//! The rule for "does this access fit". The library and `replay --verify` both judge by it.

use crate::finding::Kind;

/// A block's bounds as the program asked for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub start: u64,
    pub size: u64,
    pub freed: bool,
}

impl Bounds {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }

    /// The bytes that may be touched from `address` on.
    #[inline]
    pub fn room(&self, address: u64) -> u64 {
        if self.freed { 0 } else { self.size.saturating_sub(address.wrapping_sub(self.start)) }
    }

    /// What is wrong with touching `length` bytes at `address` through a pointer to this block.
    #[inline]
    pub fn judge(&self, address: u64, length: u64) -> Option<Kind> {
        if length <= self.room(address) {
            None
        } else if self.freed {
            Some(Kind::UseAfterFree)
        } else if address < self.start {
            Some(Kind::Underflow)
        } else {
            Some(Kind::Overflow)
        }
    }
}

/// How far before a live block an access may start and still count as its underflow, when it starts
/// inside a freed neighbour.
const UNDERFLOW_REACH: u64 = 64;

/// Chooses the block that an access was meant for, between the nearest one that starts at or before
/// `address` and the nearest one after it.
pub fn blame(below: Option<Bounds>, above: Option<Bounds>, address: u64, length: u64) -> Option<Bounds> {
    let (Some(lower), Some(upper)) = (below, above) else { return below.or(above) };
    let before_upper = upper.start - address;
    let prefers_upper = if address < lower.end() || address == lower.start {
        let runs_into_upper = before_upper <= UNDERFLOW_REACH && length > before_upper;
        lower.freed && !upper.freed && runs_into_upper && address - lower.start > before_upper
    } else if lower.freed != upper.freed {
        lower.freed
    } else {
        // An access that starts in the gap and ends inside the upper block was aimed at that one.
        let ends_in_upper = length > before_upper && length - before_upper <= upper.size;
        address != lower.end() && (ends_in_upper || before_upper <= address - lower.end())
    };
    if prefers_upper { above } else { below }
}

/// Whether a copy's sides overlap. Compilers emit `memcpy(p, p, n)` for self-assignment, so that does not count.
#[inline]
pub fn overlaps(to: u64, from: u64, length: u64) -> bool {
    to.abs_diff(from).wrapping_sub(1) < length.saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOWER: Bounds = Bounds { start: 1000, size: 100, freed: false };
    const UPPER: Bounds = Bounds { start: 1128, size: 100, freed: false };

    #[test]
    fn judges_the_bytes_touched() {
        assert_eq!(LOWER.judge(1000, 100), None);
        assert_eq!(LOWER.judge(1100, 0), None);
        assert_eq!(LOWER.judge(1001, 100), Some(Kind::Overflow));
        assert_eq!(LOWER.judge(1000, u64::MAX), Some(Kind::Overflow));
        assert_eq!(LOWER.judge(999, 1), Some(Kind::Underflow));
        assert_eq!(Bounds { freed: true, ..LOWER }.judge(1000, 1), Some(Kind::UseAfterFree));
    }

    #[test]
    fn blames_the_block_that_was_aimed_at() {
        let between = |lower, address, length| blame(Some(lower), Some(UPPER), address, length);
        let freed = Bounds { freed: true, ..LOWER };
        assert_eq!(between(LOWER, 1090, 60), Some(LOWER));
        assert_eq!(between(LOWER, 1100, 60), Some(LOWER));
        assert_eq!(between(LOWER, 1104, 4), Some(LOWER));
        assert_eq!(between(LOWER, 1104, 100), Some(UPPER));
        assert_eq!(between(LOWER, 1124, 4), Some(UPPER));
        assert_eq!(between(freed, 1000, 200), Some(freed));
        assert_eq!(between(freed, 1096, 100), Some(UPPER));
    }

    #[test]
    fn touching_and_identical_ranges_do_not_overlap() {
        assert!(overlaps(10, 19, 10) && overlaps(19, 10, 10));
        assert!(!overlaps(10, 20, 10) && !overlaps(10, 10, 10) && !overlaps(10, 11, 0));
    }
}
