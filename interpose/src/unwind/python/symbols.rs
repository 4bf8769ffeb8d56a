//! Finds an interpreter's functions and variables in a module.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::loader::dynamic::{Dynamic, Version};
use crate::loader::globals;
use crate::loader::modules::Module;

/// Every Python has one of these.
const SIGNS: [&CStr; 2] = [c"PyEval_EvalCode", c"PyPyEval_EvalCode"];
/// CPython's built-in modules call these, and few other programs call them all.
const TELLING_IMPORTS: [&[u8]; 3] = [b"wcsxfrm", b"sem_trywait", b"getpwent"];

pub enum Symbols {
    Exported(Dynamic),
    /// Of a program that has CPython linked in, and does not export it.
    Private(Vec<(Vec<u8>, Range<usize>)>),
}

impl Symbols {
    /// `None` if the module holds no Python. A program's file is looked into only once.
    #[inline(never)]
    pub fn of(module: &Module) -> Option<Self> {
        static HAS_SEARCHED_PROGRAM: AtomicBool = AtomicBool::new(false);
        let dynamic = module.image.dynamic()?;
        if SIGNS.iter().any(|sign| dynamic.defines(sign)) {
            return Some(Self::Exported(dynamic));
        }
        if !module.image.name.is_empty() || HAS_SEARCHED_PROGRAM.swap(true, Relaxed) {
            return None;
        }
        if !TELLING_IMPORTS.iter().all(|wanted| dynamic.imports(|name| name == *wanted)) {
            return None;
        }
        let symbols = globals::definitions(module, |name| name.starts_with(b"Py") || name.starts_with(b"_Py"))?;
        let symbols = Self::Private(symbols);
        // The section outlasts the stripping of the symbols, from 3.11 on.
        (symbols.find(SIGNS[0]).is_some() || globals::has_section(module, b".PyRuntime")).then_some(symbols)
    }

    pub fn find(&self, name: &CStr) -> Option<Range<usize>> {
        match self {
            Self::Exported(dynamic) => {
                let symbol = dynamic.find(name, Version::Current)?;
                let start = dynamic.bias().wrapping_add(symbol.st_value as usize);
                Some(start..start + symbol.st_size as usize)
            }
            Self::Private(symbols) => symbols.iter().find(|(has, _)| has == name.to_bytes()).map(|(_, at)| at.clone()),
        }
    }

    pub fn address(&self, name: &CStr) -> Option<usize> {
        self.find(name).map(|range| range.start)
    }

    pub fn is_stripped(&self) -> bool {
        matches!(self, Self::Private(symbols) if symbols.is_empty())
    }
}
