//! What every layer may know about the process: its options, its identity, and counters that all threads watch.

pub mod caveats;
pub mod config;
pub mod environment;
pub mod epoch;
pub mod generation;
pub mod identity;
pub mod locals;
pub mod overrides;
pub mod process;

/// A stack's id has this many bits, because a block's word holds two of them.
pub const STACK_BITS: u32 = 22;
