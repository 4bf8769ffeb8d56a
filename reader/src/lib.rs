//! Reads what `libcutrace.so` recorded. The `cutrace` command is a thin layer over this library.
//!
//! Data flows one way: [`trace`] opens and decodes the files, and the other modules build on it.

pub mod pack;
pub mod report;
pub mod symbols;
pub mod text;
pub mod trace;
