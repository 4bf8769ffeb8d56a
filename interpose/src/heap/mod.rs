//! The program's heap.
//!
//! Each layer uses only those before it:
//!
//! | | |
//! |---|---|
//! | `classes`, `word`, `granules`, `guarding`, `span`, `table` | What a block is, and how any address finds its block without a lock |
//! | `fill`, `zones`, `damage` | The fill pattern around and in blocks, and what a change to it means |
//! | `journal`, `pages`, `central` | Memory from the kernel, under the one global lock |
//! | `remap`, `large`, `guard`, `pool` | Blocks with a span of their own |
//! | `lifetimes`, `arena`, `bins`, `quarantine`, `local` | A thread's small blocks |
//! | `sweep`, `fork` | Visits every block; what a child gets of the heap |

mod arena;
mod bins;
pub mod central;
mod classes;
pub mod damage;
pub mod fill;
pub mod fork;
mod granules;
pub mod guard;
mod guarding;
pub mod journal;
pub mod large;
mod lifetimes;
pub mod local;
mod pages;
pub mod pool;
mod quarantine;
mod remap;
pub mod span;
pub mod sweep;
pub mod table;
#[cfg(test)]
mod tests;
pub mod word;
pub mod zones;

use std::ops::Range;

use cutrace_format::StackId;

pub use classes::LARGEST_SMALL;
use word::{Family, Word};

pub const MINIMUM_ALIGNMENT: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub size: usize,
    /// A power of two, at least [`MINIMUM_ALIGNMENT`].
    pub alignment: usize,
    pub family: Family,
    pub stack: StackId,
    pub zeroed: bool,
}

impl Request {
    /// The word of a block whose span holds its size.
    fn large_word(&self) -> Word {
        Word::live(0, self.family, self.stack)
    }
}

/// The live block that holds `address`.
pub fn live_range_at(address: usize) -> Option<Range<usize>> {
    let slot = table::span_at(address)?.slot_at(address)?;
    Some(slot.range()).filter(|range| slot.word().is_live() && range.contains(&address) && !zones::may_be_protected())
}
