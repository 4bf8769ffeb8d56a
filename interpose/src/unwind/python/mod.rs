//! CPython's frames, read from the interpreter's own structures. Nothing is imported, and the GIL is not taken:
//! a thread reads only its own frames, which nobody else changes while it is inside a hook.
//!
//! ```text
//! thread state -> frame -> frame -> ...      innermost first
//!                   |
//!                   code object and position  ->  function, file and line  ->  a `Frame` of no module
//! ```
//!
//! Each Python frame stands just outside the native frame of the evaluation loop that runs it.

mod calls;
mod code;
mod imports;
mod interpreter;
mod layout;
mod lifetimes;
mod line_table;
pub mod lines;
mod memory;
mod order;
pub mod pools;
mod shortcut;
mod symbols;

pub use calls::{Call, CallReader};
pub use imports::{Import, ImportAccounts};
pub use interpreter::{Interpreter, Role};
pub use order::{Runner, interleave};
