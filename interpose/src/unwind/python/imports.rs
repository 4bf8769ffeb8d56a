//! Keeps imports from using up the stack ids.
//!
//! Importing PyTorch has millions of stacks: in its libraries' constructors, in the compiler, and where its modules
//! register their operators. So once a process has many, each import of an installed module may spend only a few more
//! ids on whole stacks. Its later ones keep all their Python frames, and their innermost native ones. Where
//! that is still too many, as when every object is a heap block, only the user's Python frames stay. A small extension
//! stays within the first limit, and the code of the user's own modules is not limited at all.

#![forbid(unsafe_code)]

use cutrace_format::extension::is_interpreted;
use cutrace_format::record::Frame;

use super::interpreter::Interpreter;
use super::lines;
use crate::sys::table::{Table, mix};
use crate::unwind::intern;

const FREE_IDS: u32 = 1 << 17;
/// From this many ids on, a stack with one native frame loses the Python frames of installed modules too.
const SCARCE_IDS: u32 = 1 << 18;
/// An import's stacks are whole until it has spent the first number of ids, short until the second, and then have
/// one native frame.
const WHOLE_IDS: u32 = 1 << 11;
const SHORT_IDS: u32 = 1 << 13;
/// The one account of all that the interpreter does by itself in imports.
const INTERPRETERS_OWN: u64 = 1;

/// Whose a Python file is.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Importer,
    Installed,
    Other,
}

impl Origin {
    /// In the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Importer, Self::Installed, Self::Other];

    pub fn of(file: &[u8]) -> Self {
        let has = |part: &[u8]| file.windows(part.len()).any(|window| window == part);
        if file.starts_with(b"<frozen importlib") {
            Self::Importer
        } else if file.starts_with(b"<frozen ") || has(b"-packages/") || has(b"/lib/python3") {
            Self::Installed
        } else {
            Self::Other
        }
    }
}

/// The import that a stack is a part of.
#[derive(Clone, Copy)]
pub struct Import {
    account: u64,
    last_id: u32,
}

impl Import {
    pub const SHORT_FRAMES: usize = 4;

    pub fn are_limited() -> bool {
        intern::last_id() >= FREE_IDS
    }

    /// `None` for a stack outside any import, and for the code of the user's own modules.
    pub fn of(stack: &[Frame], interpreter: &Interpreter) -> Option<Self> {
        let (native, callers) = stack.split_at(stack.iter().position(|frame| is_interpreted(*frame))?);
        let mut callers = callers.iter().filter(|frame| is_interpreted(**frame));
        // `ctypes` loads libraries without an import.
        if !native.iter().any(|frame| Some(frame.module) == interpreter.loader_id) {
            // The module that is being imported is the last before the importer.
            let mut module = Origin::Importer;
            loop {
                match lines::origin_of(*callers.next()?)? {
                    Origin::Importer if module == Origin::Other => return None,
                    Origin::Importer => break,
                    origin => module = origin,
                }
            }
        }
        let account = match native.iter().all(|frame| frame.module == interpreter.module_id()) {
            true => INTERPRETERS_OWN,
            false => callers.fold(INTERPRETERS_OWN + 1, |hash, frame| mix(hash, frame.address)),
        };
        Some(Self { account, last_id: intern::last_id() })
    }
}

/// The ids that each of a thread's imports has spent.
pub struct ImportAccounts(Table<u32>);

impl ImportAccounts {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    fn spent(&self, import: Import) -> u32 {
        self.0.get(import.account).copied().unwrap_or(0)
    }

    /// How many native frames the import's stacks may still have.
    pub fn native_frames(&self, import: Import) -> usize {
        match self.spent(import) {
            ..WHOLE_IDS => usize::MAX,
            WHOLE_IDS..SHORT_IDS => Import::SHORT_FRAMES,
            _ => 1,
        }
    }

    /// Drops the Python frames that the import's stacks may no longer have.
    pub fn thin_python_frames(&self, import: Import, stack: &mut Vec<Frame>) {
        if import.last_id >= SCARCE_IDS && self.spent(import) >= SHORT_IDS {
            stack.retain(|frame| lines::origin_of(*frame).is_none_or(|origin| origin == Origin::Other));
        }
    }

    /// Counts the ids that have been given out since `import` was made.
    pub fn charge(&mut self, import: Import) {
        self.0.insert(import.account, self.spent(import).saturating_add(intern::last_id() - import.last_id));
    }
}
