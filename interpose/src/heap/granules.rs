//! The ownership of the heap's memory.

use std::ops::Range;

/// Memory that the heap has mapped, and that nothing uses but this value's owner.
#[derive(Debug, PartialEq, Eq)]
pub struct Granules {
    range: Range<usize>,
    pub is_zero: bool,
    /// A mapping of its own, and not part of a segment.
    is_direct: bool,
}

impl Granules {
    /// # Safety
    /// The heap has mapped the range, and no span or other value of this type has any of it.
    pub unsafe fn new(range: Range<usize>, is_zero: bool, is_direct: bool) -> Self {
        Self { range, is_zero, is_direct }
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn start(&self) -> usize {
        self.range.start
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn is_direct(&self) -> bool {
        self.is_direct
    }
}
