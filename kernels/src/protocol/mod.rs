//! What the host and a twin exchange. `twin/judge.ptx` is the other side, and the crate's page has the layouts.

mod launch;
mod mailbox;
mod table;

pub use launch::{ArgumentWord, Candidates, Launch, Layout};
pub use mailbox::{Landing, Mailbox, Stray};
pub use table::{Block, Table};

/// What a pair of bounds belongs to. It is only a hint, and the table decides.
pub const NO_OBJECT: u32 = 0;
/// It is the block that an argument points at.
pub const BLOCK: u32 = 1;
/// It is the first of the twin's objects, which is all of shared memory. The others follow.
pub const FIRST_OBJECT: u32 = 2;
/// It is the piece of a block that an argument points at. Like an object's, these bounds decide.
pub const PIECE: u32 = u32::MAX;
