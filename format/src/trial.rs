//! What one run of `cutrace hunt` does to the program's blocks. The command and the library come from one build, so
//! nothing here is kept from one release to the next.

use serde::{Deserialize, Serialize};

use crate::StackId;
use crate::finding::Region;

/// Set by `cutrace hunt` to an encoded [`Trial`].
pub const TRIAL_VARIABLE: &str = "CUTRACE_TRIAL";
pub const MOST_SPARED: usize = 8;
/// No more of a host block is filled, because a program may ask for far more than it touches.
pub const MOST_FILLED_BYTES: u64 = 64 << 20;
/// Every trial is padded to this, so that the environment leaves the stack at the same address in each run.
const ENCODED_BYTES: usize = 200;

/// Blocks of one size from one stack, under a name that is the same in every run. The order means nothing, except
/// that the batches of a site lie together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub struct Batch {
    /// A hash of the innermost frames, as in [`Detail::Fingerprint`](crate::finding::Detail::Fingerprint).
    pub site: u64,
    pub size: u64,
    /// A hash of all frames.
    pub stack: u64,
}

impl Batch {
    pub const FIRST: Self = Self { site: 0, size: 0, stack: 0 };
    pub const LAST: Self = Self { site: u64::MAX, size: u64::MAX, stack: u64::MAX };
}

/// A batch that a process has allocated from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocated {
    pub batch: Batch,
    pub stack: StackId,
    pub region: Region,
    /// The program asked for zeros.
    pub is_zeroed: bool,
}

/// Fresh memory holds `byte` up to a place in the order of batches and offsets, and zeros from there on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Fill {
    pub byte: u8,
    pub last: Batch,
    pub bytes_of_last: u64,
}

/// Where a heap block lies beside its guard page.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    Start,
    /// As near to the guard as this alignment allows, and then `slack` bytes further away.
    End {
        alignment: u8,
        slack: u8,
    },
}

/// Guards for the batches from `first` to `last`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guards {
    pub placement: Placement,
    pub first: Batch,
    pub last: Batch,
    /// Whether a busy program goes on with a sample of its blocks.
    pub may_sample: bool,
}

/// The default zeroes all fresh memory, and guards nothing.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Trial {
    pub fill: Fill,
    pub guards: Option<Guards>,
    /// Up to [`MOST_SPARED`] sites that get zeros and no guards.
    pub spared: Vec<u64>,
    /// Whether the traces get every batch as an [`Allocated`]. They always get the fill's last.
    pub lists_batches: bool,
}

impl Trial {
    /// How many of a block's first bytes hold the fill's byte.
    pub fn filled_bytes(&self, batch: Batch) -> u64 {
        if batch > self.fill.last || self.spared.contains(&batch.site) {
            0
        } else if batch == self.fill.last {
            self.fill.bytes_of_last.min(batch.size)
        } else {
            batch.size
        }
    }

    pub fn guards_for(&self, batch: Batch) -> Option<Guards> {
        self.guards.filter(|guards| (guards.first..=guards.last).contains(&batch) && !self.spared.contains(&batch.site))
    }

    pub fn encode(&self) -> String {
        // Serialising into a vector cannot fail.
        let mut bytes: Vec<u8> = postcard::to_extend(self, Vec::new()).unwrap_or_default();
        bytes.resize(bytes.len().max(ENCODED_BYTES), 0);
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        postcard::from_bytes(&text.chunks(2).map(byte).collect::<Option<Vec<_>>>()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_trial_is_as_long_as_the_shortest_and_comes_back() {
        let placement = Placement::End { alignment: 16, slack: 255 };
        let longest = Trial {
            fill: Fill { byte: 255, last: Batch::LAST, bytes_of_last: u64::MAX },
            guards: Some(Guards { placement, first: Batch::LAST, last: Batch::LAST, may_sample: true }),
            spared: vec![u64::MAX; MOST_SPARED],
            lists_batches: true,
        };
        assert_eq!(longest.encode().len(), Trial::default().encode().len());
        assert_eq!(Trial::decode(longest.encode().as_bytes()), Some(longest));
        assert_eq!(Trial::decode(b"no"), None);
    }

    #[test]
    fn a_fill_ends_within_its_last_batch() {
        let batch = |site| Batch { site, size: 40, stack: 1 };
        let trial =
            Trial { fill: Fill { byte: 1, last: batch(3), bytes_of_last: 7 }, spared: vec![2], ..Trial::default() };
        assert_eq!([1, 2, 3, 4].map(|site| trial.filled_bytes(batch(site))), [40, 0, 7, 0]);
    }
}
