//! A thread's own share of the layers below, which here meet for the first time.
//!
//! [`registry`] hands out the [`state`]s, and a [`context`] is a hook's exclusive use of one. [`log`] and
//! [`blocks`] keep a state's heap, stacks and writer in step. The rest is what the library does to the threads
//! themselves: their signal stacks and masks, summoning them, and holding them still.

mod blocks;
pub mod bounds;
pub mod context;
pub mod ended;
pub mod holdings;
pub mod log;
pub mod masks;
pub mod origins;
pub mod pause;
pub mod registry;
pub mod sampler;
pub mod signal_stack;
pub mod state;
pub mod summons;
