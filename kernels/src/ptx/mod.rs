//! Reads PTX just far enough to follow addresses. What it does not understand, it keeps as it is.

mod declaration;
mod function;
mod instruction;
mod lexer;
mod scopes;
mod unit;

pub use declaration::{Space, Variable, bytes_of_type};
pub use function::{Function, Statement};
pub use instruction::{Guard, Instruction, Operand, Piece, Value};
pub use lexer::{Lexer, is_name, number};
pub use scopes::{Meaning, SymbolId, Symbols};
pub use unit::{ItemKind, Unit};

use crate::error::Error;

const DAMAGED: Error = Error::Malformed("PTX");
