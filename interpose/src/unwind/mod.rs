//! Call stacks, without frame pointers and without libgcc's unwinder, which locks and allocates.

pub mod cache;
mod cfi;
mod eh_frame;
pub mod intern;
pub mod python;
mod recent;
pub mod walk;
pub mod walked;
