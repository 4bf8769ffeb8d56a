//! The trace format: the only code that the traced process and the reader share.
//!
//! A trace is a [`header`] and then [`chunk`]s. A *live* trace is the file that a process maps and
//! writes: its chunks lie at a fixed stride and change hands through the [`ring`] protocol. A
//! *packed* trace holds the same chunks back to back, most of them compressed. A chunk holds either
//! one thread's [`event`]s in the [`codec`]'s encoding, or [`record`]s, which are never overwritten.
//! Version 1's types are frozen, and all that is newer is an [`extension`].

#![forbid(unsafe_code)]

pub mod chunk;
pub mod codec;
pub mod event;
pub mod extension;
pub mod finding;
pub mod fit;
pub mod flags;
pub mod header;
pub mod inventory;
pub mod mailbox;
pub mod options;
pub mod record;
pub mod ring;
#[doc(hidden)]
pub mod trial;
pub mod variables;

/// The extension of a trace file.
pub const EXTENSION: &str = "cutrace";

/// A trace is named `program.host.pid.id.cutrace`, with this many bytes of the program and the host at most.
pub const NAME_PART_BYTES: usize = 40;

/// Names a call stack within one trace and the traces forked from it. 0 is the empty stack.
pub type StackId = u32;

/// Names a hooked function within one trace; see [`record::Record::Call`].
pub type CallId = u16;

/// Reads the little-endian field of `N` bytes at `offset`, which the caller has checked to exist.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}
