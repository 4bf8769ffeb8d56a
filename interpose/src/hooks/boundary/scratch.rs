//! Memory that a call fills in place of the program's buffer.

use super::Pointer;
use crate::heap::fill::PATTERN;
use crate::sys::memory::Mapping;

pub struct Scratch {
    mapping: Mapping,
    /// This much was filled with the pattern beforehand.
    painted: usize,
}

impl Scratch {
    pub fn new(length: usize, painted: usize) -> Option<Self> {
        let scratch = Self { mapping: Mapping::scratch(length).ok()?, painted: painted.min(length) };
        scratch.start().fill(PATTERN, scratch.painted);
        Some(scratch)
    }

    pub fn start(&self) -> Pointer<'_> {
        // SAFETY: the mapping takes the place of the program's buffer while it is borrowed, and holds no value of ours.
        unsafe { Pointer::assume(self.mapping.start()) }
    }

    /// How far the pattern has been overwritten.
    pub fn changed_bytes(&self) -> usize {
        let last = self.mapping.bytes()[..self.painted].iter().rposition(|byte| *byte != PATTERN);
        last.map_or(0, |last| last + 1)
    }
}
