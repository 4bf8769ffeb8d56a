//! Checked copies of CUDA kernels, and the driver's core dumps. Nothing here calls the driver.
//!
//! A *twin* is a kernel's PTX with a bounds check before each access. This crate runs inside other
//! people's programs, so it does not panic, recurse, do I/O or keep any global state.
//!
//! # Once for each module and kernel
//!
//! 1. [`measure`] tells how long the image behind a pointer is.
//! 2. [`Module::find`] takes from it the PTX of the code that the driver runs.
//! 3. [`Module::twin`] writes one kernel's [`Twin`]. Load [`Twin::take_text`] as a module, in the
//!    original's context, and copy the original's function attributes. The kernel keeps its name.
//!
//! # Once for each context
//!
//! * A zeroed [`Mailbox`] in mapped host memory. Twins write a [`Stray`] there before they make the
//!   access, so it can be read without a call, and after a fault.
//! * Room for a [`Table`] of the context's blocks, at an address that never changes.
//!
//! # For each launch
//!
//! 1. If blocks have changed, build a new [`Table`] and store its words over the old ones.
//! 2. Launch the twin with the original's arguments and one more: [`Twin::extra_argument`].
//! 3. At any later time, call [`Mailbox::drain`].
//!
//! No step allocates on the device or waits for it. A captured launch keeps its extra argument,
//! and sees the table as it is when the graph runs, so do step 1 before a graph's launch too.
//!
//! The table may be overwritten while kernels read it: each row is a whole statement with a check
//! word, and a twin lets an access pass if the row that it finds is torn or newer than its launch.
//! It must not be *older* than the launch. So write it to one pinned buffer in place, and either
//! give twins that buffer's device address, or queue a copy from it to device memory before the
//! launch. The copy pays where [`Statistics::looked_up`] is not zero; other twins read the table
//! only for an address that leaves its argument's block.
//!
//! # What is reported
//!
//! | The address came from | It lands | [`Landing`] |
//! |---|---|---|
//! | A shared array, a local frame or a module's variable | Outside that object | `Outside` |
//! | An argument that points into a piece of a block | Outside that piece | `OutsidePiece` |
//! | Anywhere else | In any live block | Nothing: offsets may lead from block to block |
//! | | In a block's margin, or a freed block | `Margin`, `Freed` |
//! | | Past the end of shared memory | `Outside` |
//! | An argument that points at a block | In no block | `Unlisted` |
//!
//! `Unlisted` memory may be valid and merely missing from the table. Ask the driver before accusing.
//!
//! # Layouts, in 64-bit words
//!
//! ```text
//! extra argument   table, clock, tag; then in the order of their first use:
//!                    for a pointer among the arguments:  start, length, whether that is a block or a piece
//!                    for a check of such a pointer:      lowest and highest value that passes
//! table            rows, mailbox, 0, 0; then rows that cover all addresses in order:
//!                    from, to, clock * 8 + kind, the exclusive or of those three
//! mailbox          reserved, lost, 14 unused; consumed, 15 unused; then a ring of 512 records:
//!                    number + 1, thread and block for x, y and z, and 11 words of the judge's frame, 1 unused
//! ```

#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::string_slice,
        clippy::unwrap_used
    )
)]

mod bytes;
mod dump;
mod elf;
mod error;
mod image;
mod lines;
mod protocol;
mod ptx;
mod twin;

pub use dump::{Exception, Fault};
pub use error::Error;
pub use image::{Extent, Module, measure};
pub use lines::Frame;
pub use protocol::{Block, Landing, Launch, Mailbox, Stray, Table};
pub use twin::{Object, Options, Region, Site, Statistics, Twin};
