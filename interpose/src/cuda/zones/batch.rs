//! Long runs of one launch, over and over. They are checked in batches, which halves the cost of tiny
//! kernels and loses little: every launch of a batch has the same kernel, stack, grid and blocks.

#![forbid(unsafe_code)]

use cutrace_format::StackId;

const LAUNCHES_BEFORE_BATCHING: u64 = 256;
const BATCH: u64 = 8;

/// All that a finding would say about a launch, except its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Likeness {
    pub timeline: usize,
    pub stack: StackId,
    pub kernel: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// A hash of its blocks, in any order.
    pub blocks: u64,
}

#[derive(Default)]
pub struct Streak {
    likeness: Option<Likeness>,
    length: u64,
}

impl Streak {
    /// Counts a launch, and says whether it belongs to the batch of the one before.
    pub fn continues(&mut self, likeness: Option<Likeness>) -> bool {
        self.length = if likeness.is_some() && likeness == self.likeness { self.length + 1 } else { 0 };
        self.likeness = likeness;
        self.length > LAUNCHES_BEFORE_BATCHING && !self.length.is_multiple_of(BATCH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_other_launch_is_checked_by_itself() {
        let (mut streak, usual) = (Streak::default(), Some(Likeness::default()));
        assert_eq!((0..1056).filter(|_| !streak.continues(usual)).count(), 256 + 100);
        assert!(!streak.continues(Some(Likeness { stack: 1, ..Likeness::default() })));
        assert!(!streak.continues(usual));
        assert!((0..1000).all(|_| !streak.continues(None)));
    }
}
