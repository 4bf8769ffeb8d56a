//! A resolved frame.

use cutrace_format::extension::SourceLine;
use cutrace_format::record::Frame;
use serde::{Deserialize, Serialize};

use super::demangle;
use crate::text::{file_name, lossy};

/// A place in the code. An inlined function has its own, with the address of the frame that holds it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub struct Location {
    /// Demangled.
    pub function: Option<String>,
    /// The source file's path when it was compiled.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<u32>,
    /// From 1.
    pub column: Option<u32>,
    /// The executable's or library's path; `None` for generated code. See [`language`](Self::language) too.
    pub module: Option<String>,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// The return address as in the module's file, or absolute without a module.
    pub address: u64,
    /// Whether the function was inlined into the next location's.
    pub inlined: bool,
    /// When the file that gave the line was last changed, in seconds since 1970.
    pub built: Option<i64>,
}

impl Location {
    /// The locations of a frame whose source the trace itself gives.
    pub(crate) fn all_given(frame: Frame, lines: &[SourceLine]) -> Vec<Self> {
        let known = |number: u32| Some(number).filter(|number| *number > 0);
        let location = |(depth, given): (usize, &SourceLine)| {
            let is_native = given.language.is_empty();
            let function = if is_native { demangle(&given.function) } else { lossy(&given.function) };
            Self {
                function: Some(function).filter(|name| !name.is_empty()),
                file: Some(lossy(&given.file)).filter(|path| !path.is_empty()),
                line: known(given.line),
                column: known(given.column),
                module: if is_native { None } else { Some(format!("<{}>", given.language)) },
                address: frame.address,
                inlined: depth + 1 < lines.len(),
                ..Self::default()
            }
        };
        lines.iter().enumerate().map(location).collect()
    }

    /// `python` for a Python frame, and `None` for compiled code. Such a frame's `module` is `<python>`.
    pub fn language(&self) -> Option<&str> {
        self.module.as_ref()?.strip_prefix('<')?.strip_suffix('>')
    }

    /// The function, or else `module+0x11c4`.
    pub fn label(&self) -> String {
        self.function.clone().unwrap_or_else(|| self.module_offset())
    }

    /// `module+0x11c4`, or the bare address of generated code.
    pub fn module_offset(&self) -> String {
        match &self.module {
            Some(module) => format!("{}+{:#x}", file_name(module), self.address),
            None => format!("{:#x}", self.address),
        }
    }

    /// `file:line`, where known.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }
}
