//! Rebuilds host and device memory event by event, across threads and forks.
//!
//! A [`Replay`] merges each process's streams into one valid order and shows every event to an
//! [`Observer`], together with the [`Memory`] that the event met. Its own memory follows the blocks
//! that the program had, not the number of events. Where events were lost, it goes on from the
//! allocator's own inventories of the live blocks.
//!
//! ```no_run
//! use cutrace_reader::replay::{Gaps, Memory, Observer, Replay};
//!
//! struct LiveAtExit;
//!
//! impl Observer for LiveAtExit {
//!     type Output = u64;
//!
//!     fn finish(self, memory: &Memory, _: Gaps) -> u64 {
//!         memory.live().map(|block| block.size).sum()
//!     }
//! }
//!
//! let traces = cutrace_reader::trace::open_all(&["cutrace.app.41".into()])?.traces;
//! println!("{:?}", Replay::new(&traces).run(|_, _| LiveAtExit));
//! # Ok::<(), cutrace_reader::trace::Error>(())
//! ```

mod batches;
mod block;
mod expected;
mod family;
mod forks;
mod gaps;
mod hardware;
mod index;
mod inventory;
mod judge;
mod listing;
mod memory;
mod merge;
mod observer;
mod pages;
mod playhead;
mod ranges;
pub(crate) mod route;
#[cfg(test)]
pub(crate) mod script;
#[cfg(test)]
mod tests;
mod verify;

pub use block::Block;
pub use forks::Replay;
pub use gaps::Gaps;
pub(crate) use inventory::Inventory;
pub use listing::{Filter, Form, Listing};
pub use memory::{Change, Memory};
pub use observer::{Event, Moment, Observer};
pub use verify::Verdict;
