//! What a program did with its memory: who held it, in which sizes, and where it was copied.
//!
//! [`Replay::profile`](crate::replay::Replay::profile) counts in one pass, by stack id. [`Stats`] keeps
//! the largest entries of each [`Profile`], with symbols.

mod by_stack;
mod call_size;
mod growth;
mod histogram;
mod ledger;
mod near_miss;
mod profile;
mod sites;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod timeline;
mod tree;

pub(crate) use by_stack::ByStack;
pub use growth::{Difference, Growth, MemoryGrowth, ProcessGrowth, StackGrowth, Time};
pub use histogram::{Bucket, Histogram};
pub use ledger::{Measure, REGIONS, Usage};
pub use near_miss::Margin;
pub(crate) use profile::Profiler;
pub use profile::{MemoryProfile, Profile};
pub use sites::SiteProfile;
pub(crate) use summary::leaders;
pub use summary::{CallStats, KernelStats, MemoryStats, NearMiss, ProcessStats, StackStats, Stats, TransferStats};
pub use timeline::{Levels, Timeline};
pub(crate) use tree::CallTree;

pub use crate::replay::route::Route;
