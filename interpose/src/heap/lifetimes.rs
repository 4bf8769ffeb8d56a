//! Keeps fleeting blocks apart from lasting ones.
//!
//! A freed block's slot stays empty while it is in quarantine. Mixed, the lasting blocks would end up
//! scattered between such holes, and the program would pay for that on every traversal.

#![forbid(unsafe_code)]

use cutrace_format::StackId;

use super::classes::CLASSES;
use crate::sys::zeroed::forever;

/// A thread has a bin for each size class and each of the two lifetimes.
pub type BinIndex = usize;
pub const BINS: usize = 2 * CLASSES.next_power_of_two();

const SITES: usize = 2048;
/// A site that has more live blocks than this is building something.
const FEW: i32 = 32;

/// For each allocation stack, or each few that share a counter: its allocations less its frees on this thread.
pub struct Lifetimes(&'static mut [u32; SITES]);

impl Lifetimes {
    pub fn new() -> Option<Self> {
        Some(Self(forever(1)?.first_mut()?))
    }

    #[inline(always)]
    pub fn bin(&self, class: usize, stack: StackId) -> BinIndex {
        (2 * class + usize::from(self.0[stack as usize % SITES] as i32 > FEW)) % BINS
    }

    #[inline(always)]
    pub fn count(&mut self, stack: StackId, change: i32) {
        let live = &mut self.0[stack as usize % SITES];
        *live = live.wrapping_add_signed(change);
    }
}

pub fn class_of(bin: BinIndex) -> usize {
    bin / 2
}
