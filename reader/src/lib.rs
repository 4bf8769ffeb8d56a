//! Reads what `libcutrace.so` recorded. The `cutrace` command is a thin layer over this library.
//!
//! Data flows one way: [`trace`] opens and decodes the files, and the other modules build on it.
//! Items that are hidden from this documentation serve the command alone, and may change in any release.

#[doc(hidden)]
pub mod collect;
#[doc(hidden)]
pub mod death;
pub mod diff;
pub mod export;
pub mod holders;
pub mod html;
mod json;
#[doc(hidden)]
pub mod live;
mod names;
pub mod pack;
pub mod replay;
pub mod report;
pub mod stats;
pub mod symbols;
pub mod text;
pub mod trace;
