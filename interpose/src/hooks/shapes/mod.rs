//! What each kind of function reads and writes. A shape judges the bytes touched, not the limit given.

#![forbid(unsafe_code)]

pub mod allocation;
pub mod conversions;
pub mod entries;
pub mod exec;
pub mod filling;
pub mod fills;
pub mod forks;
mod format_string;
pub(super) mod kernel;
mod landing;
pub mod lines;
pub mod locks;
pub mod lookups;
pub mod memory;
pub mod messages;
pub mod numbers;
pub mod operators;
pub mod other_allocators;
pub mod paths;
pub mod print;
pub mod process;
pub mod reads;
pub mod requests;
pub mod sandboxes;
pub mod scan;
pub mod signals;
pub mod strings;
pub mod structures;
pub mod vectors;
