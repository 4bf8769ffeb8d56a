//! Every hooked symbol. To hook a function, add a row that names its behaviour.
//!
//! `.fortified(n)` says that argument `n` is the destination's size. A version after a symbol limits the
//! hook to programs that were linked against that version, so a function that this libc lacks stays absent.

mod allocation;
mod files;
mod formats;
mod memory;
mod process;
mod strings;
