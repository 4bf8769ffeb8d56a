//! What each kind of function reads and writes. A behaviour judges the bytes touched, not the limit given.

pub mod allocation;
pub mod conversions;
mod filling;
pub mod fills;
mod format_string;
mod landing;
pub mod memory;
pub mod numbers;
pub mod operators;
pub mod paths;
pub mod print;
pub mod process;
pub mod reads;
pub mod scan;
pub mod signals;
pub mod strings;
pub mod vectors;
