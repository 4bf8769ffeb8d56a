//! Which launches need no service of their own, and share the next one. A service costs as much as a launch.
//!
//! | Launches | Why a service between them would tell little |
//! |---|---|
//! | A [`Streak`] of one launch, over and over | A finding would say the same of each |
//! | A [`PoolBatch`], on a framework's tensors | Only the pool's segments have zones, and a fault's dump names the launch |

#![forbid(unsafe_code)]

use cutrace_format::StackId;

use crate::sys::table::{Table, mix};

/// A streak is checked in batches once it is this long. They grow with it, from the shortest to the longest.
const LAUNCHES_BEFORE_BATCHING: u64 = 256;
const SHORTEST_BATCH: u64 = 8;
const LONGEST_BATCH: u64 = 64;
/// So many launches of a kind in a pool are checked by themselves.
const FIRST_IN_POOL: u8 = 4;
const MOST_KINDS: usize = 1 << 16;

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
    /// It was given nothing but a pool's memory, and a fault would leave a dump.
    pub is_in_pool: bool,
}

impl Likeness {
    /// A hash of what a dump says about the launch. It is never zero.
    fn signature(&self) -> u64 {
        self.grid.into_iter().chain(self.block).fold(self.kernel.into(), |hash, size| mix(hash, size.into())) | 1
    }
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
        let batch = (self.length / LAUNCHES_BEFORE_BATCHING * SHORTEST_BATCH).next_power_of_two().min(LONGEST_BATCH);
        self.length > LAUNCHES_BEFORE_BATCHING && !self.length.is_multiple_of(batch)
    }
}

/// How often each kernel has been launched in a pool, by its stack and dimensions.
pub struct PoolKinds(Table<u8>);

impl PoolKinds {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    /// Counts a launch, and gives its signature if it may be in a batch.
    pub fn admit(&mut self, likeness: Option<Likeness>) -> Option<u64> {
        let likeness = likeness.filter(|likeness| likeness.is_in_pool)?;
        let signature = likeness.signature();
        let kind = mix(signature, likeness.stack.into()) | 1;
        let earlier = self.0.get(kind).copied().unwrap_or(0);
        if earlier == FIRST_IN_POOL {
            return Some(signature);
        }
        if self.0.len() >= MOST_KINDS {
            self.0.clear();
        }
        self.0.insert(kind, earlier + 1);
        None
    }
}

/// The signatures of a stream's launches since its last service. No two are the same, so a dump picks one.
/// It is empty after a launch that stands alone.
#[derive(Debug, Default)]
pub struct PoolBatch(Vec<u64>);

impl PoolBatch {
    pub fn has_room_for(&self, signature: u64) -> bool {
        (1..LONGEST_BATCH as usize).contains(&self.0.len()) && !self.0.contains(&signature)
    }

    /// Notes a launch, and whether it shares the service before the last one.
    pub fn note(&mut self, signature: Option<u64>, has_joined: bool) {
        if !has_joined || signature.is_none() {
            self.0.clear();
        }
        self.0.extend(signature);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_other_launch_is_checked_by_itself() {
        let (mut streak, usual) = (Streak::default(), Some(Likeness::default()));
        assert_eq!((0..512).filter(|_| !streak.continues(usual)).count(), 256 + 256 / 8);
        assert!(!streak.continues(Some(Likeness { stack: 1, ..Likeness::default() })));
        assert!(!streak.continues(usual));
        assert!((0..1000).all(|_| !streak.continues(None)));
    }

    #[test]
    fn a_long_streak_has_long_batches() {
        let (mut streak, usual) = (Streak::default(), Some(Likeness::default()));
        assert_eq!((0..10_048).filter(|number| !streak.continues(usual) && *number >= 3648).count(), 100);
    }

    /// Which of these launches, each a kernel and a stack, have a service before them.
    fn served(kinds: &mut PoolKinds, launches: &[(u32, StackId)]) -> Vec<bool> {
        let mut batch = PoolBatch::default();
        let is_served = |&(kernel, stack): &(u32, StackId)| {
            let signature = kinds.admit(Some(Likeness { kernel, stack, is_in_pool: true, ..Likeness::default() }));
            let has_joined = signature.is_some_and(|signature| batch.has_room_for(signature));
            batch.note(signature, has_joined);
            !has_joined
        };
        launches.iter().map(is_served).collect()
    }

    #[test]
    fn a_pools_batch_has_only_known_launches_that_a_dump_tells_apart() {
        let (mut kinds, step) = (PoolKinds::new(), [(1, 1), (2, 2), (1, 3), (3, 4)]);
        for _ in 0..FIRST_IN_POOL {
            assert_eq!(served(&mut kinds, &step), [true; 4]);
        }
        assert_eq!(served(&mut kinds, &step), [true, false, true, false]);
        assert_eq!(served(&mut kinds, &[(1, 1), (2, 9), (3, 4), (2, 2)]), [true, true, true, false]);
    }
}
