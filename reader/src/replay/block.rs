//! A block of host or device memory, as a replay knows it.

use cutrace_format::StackId;
use cutrace_format::finding::Region;
use cutrace_format::fit::Bounds;

use super::family::Family;

/// One allocation.
// Aligned, so that it lies in one cache line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(align(32))]
pub struct Block {
    /// The address that the program was given.
    pub start: u64,
    /// The size that it asked for.
    pub size: u64,
    /// Where it was allocated, or last resized.
    pub stack: StackId,
    /// `Heap`, `Device`, `Pinned` or `Managed`.
    pub region: Region,
    /// A freed block is remembered until its address is used again.
    pub freed: bool,
    pub(crate) family: Family,
    /// Whether it has been resized in place.
    pub(crate) resized: bool,
    /// The [`Turn`] that last changed it.
    pub(crate) changed: u32,
}

impl Block {
    #[inline]
    pub(crate) fn new(start: u64, size: u64, stack: StackId, region: Region, family: Family) -> Self {
        Self { start, size, stack, region, freed: false, family, resized: false, changed: 0 }
    }

    /// What [`cutrace_format::fit`] judges by.
    pub fn bounds(&self) -> Bounds {
        Bounds { start: self.start, size: self.size, freed: self.freed }
    }

    /// The end of the addresses that it takes up: an empty block still has one of its own.
    #[inline]
    pub(crate) fn limit(&self) -> u64 {
        self.start.saturating_add(self.size.max(1))
    }

    /// Whether `address` points into the block.
    #[inline]
    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.limit()).contains(&address)
    }
}

/// One stream's share of one epoch. The turns of an epoch have consecutive numbers, so a block need
/// only remember a number to tell whether its last change has a known order with the current event.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Turn {
    pub number: u32,
    pub first_of_epoch: u32,
    pub in_epoch: u32,
}

impl Turn {
    /// Whether another stream changed the block in this epoch.
    pub fn races_with(&self, block: &Block) -> bool {
        block.changed != self.number && block.changed.wrapping_sub(self.first_of_epoch) < self.in_epoch
    }
}
