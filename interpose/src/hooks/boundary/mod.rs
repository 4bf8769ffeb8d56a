//! Where the program's arguments become typed values, and typed values become arguments again.
//!
//! A table's row is the one promise here: that its symbols take the parameters that it lists. The shapes
//! get [`Pointer`]s and numbers from it, and are safe code.

mod invocation;
mod parameters;
pub mod relatives;
mod scratch;
mod vectors;

pub use invocation::{Invocation, Next, RealCall};
pub use parameters::{Argument, List, Parameters};
pub use scratch::Scratch;
pub use vectors::{Message, Vector};

pub use crate::sys::pointer::{Lent, Pointer, Probe};
