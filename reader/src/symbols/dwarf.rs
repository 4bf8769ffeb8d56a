//! One module's DWARF, wherever its parts are.
//!
//! Three ways of saving space scatter it. Split DWARF leaves a skeleton in the binary and the rest in
//! `.dwo` or `.dwp` files, type units are named by a signature, and `dwz` moves what is repeated into a
//! supplementary file. A part that cannot be had is noted, because variables then go unchecked.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult};
use gimli::{AttributeValue, Reader as _};

use super::elf::Elf;
use super::section::{self, Dwarf, Reader};
use super::split::SplitFiles;
use super::units::Units;
use super::{Location, Search, demangle};
use crate::text::lossy;

pub(super) type Entry = gimli::DebuggingInformationEntry<Reader>;

/// Why a module's debug information is incomplete. Each message follows the module's name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum Lack {
    #[error("keeps debug information in {0}, which is missing or from another build; point --symbols at it")]
    File(String),
    #[error("has debug information that refers to an entry that is not there")]
    Entry,
    #[error("has debug information that cannot be read ({0})")]
    Unreadable(String),
}

impl From<gimli::Error> for Lack {
    fn from(error: gimli::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

pub(super) struct DebugInfo {
    context: Context<Reader>,
    units: Units,
    split_files: SplitFiles,
    lacks: RefCell<BTreeSet<Lack>>,
}

/// The function that holds some code, apart from those that are inlined into it.
pub(super) struct Function<'a> {
    pub unit: Unit<'a>,
    pub entry: Entry,
    /// The line that it has reached, and then that of each function that is inlined there.
    pub lines: Vec<u32>,
}

impl DebugInfo {
    pub fn load(debug: &Arc<Elf>, binary: Option<&Elf>, search: &Arc<Search>) -> Result<Self, Lack> {
        let mut dwarf = Dwarf::load(|id| section::read(debug, Some(id.name())))?;
        let mut lacks = BTreeSet::new();
        if let Some(link) = debug.supplement_link() {
            match search.supplement(debug, &link).map(Arc::new) {
                Some(supplement) => dwarf.load_sup(|id| section::read(&supplement, Some(id.name())))?,
                None => drop(lacks.insert(Lack::File(link.path.display().to_string()))),
            }
        }
        // addr2line passes over the units that it cannot parse, even if that is all of them.
        if let Some(first) = dwarf.units().next()?.filter(|_| lacks.is_empty()) {
            dwarf.unit(first)?;
        }
        let dwarf = Arc::new(dwarf);
        let owners = binary.into_iter().chain([&**debug]).map(|elf| elf.path.clone()).collect();
        Ok(Self {
            context: Context::from_arc_dwarf(dwarf.clone())?,
            units: Units::new(dwarf),
            split_files: SplitFiles::new(owners, search.clone()),
            lacks: lacks.into(),
        })
    }

    /// What was needed so far and could not be had.
    pub fn lacks(&self) -> Vec<Lack> {
        self.lacks.borrow().iter().cloned().collect()
    }

    /// Keeps the error for the report.
    pub fn or_noted<T>(&self, result: Result<T, impl Into<Lack>>) -> Option<T> {
        result.map_err(|lack| self.lacks.borrow_mut().insert(lack.into())).ok()
    }

    /// Completes a look-up, with whichever split units it needs.
    fn complete<L: LookupContinuation<Buf = Reader>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.or_noted(self.split_files.unit(&load, &self.units)));
                }
            }
        }
    }

    /// The functions at `code`, innermost first.
    fn frames(&self, code: u64) -> Vec<addr2line::Frame<'_, Reader>> {
        let Some(mut frames) = self.or_noted(self.complete(self.context.find_frames(code))) else { return Vec::new() };
        std::iter::from_fn(|| self.or_noted(frames.next())?).collect()
    }

    /// The locations of the code at `code`, innermost first, each filled in from `base`.
    pub fn locate(&self, code: u64, base: &Location) -> Vec<Location> {
        let location = |frame: addr2line::Frame<Reader>| {
            let position = frame.location.as_ref();
            Location {
                function: frame.function.and_then(|function| Some(demangle(&function.name.to_slice().ok()?))),
                file: position.and_then(|position| position.file).map(Into::into),
                line: position.and_then(|position| position.line).filter(|line| *line > 0),
                column: position.and_then(|position| position.column).filter(|column| *column > 0),
                inlined: true,
                ..base.clone()
            }
        };
        self.frames(code).into_iter().map(location).collect()
    }

    pub fn function_at(&self, code: u64) -> Option<Function<'_>> {
        let frames = self.frames(code);
        let offset = frames.last()?.dw_die_offset?;
        let unit = Unit { inner: self.complete(self.context.find_dwarf_and_unit(code))?, info: self };
        let line = |frame: &addr2line::Frame<Reader>| frame.location.as_ref()?.line;
        let lines = frames.iter().rev().map(|frame| line(frame).unwrap_or(0)).collect();
        Some(Function { unit, entry: self.or_noted(unit.entry(offset))?, lines })
    }
}

/// A unit, from which references into any other can be followed.
#[derive(Clone, Copy)]
pub(super) struct Unit<'a> {
    inner: gimli::UnitRef<'a, Reader>,
    info: &'a DebugInfo,
}

impl<'a> Deref for Unit<'a> {
    type Target = gimli::UnitRef<'a, Reader>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl Unit<'_> {
    /// A string attribute.
    pub fn text(self, entry: &Entry, name: gimli::DwAt) -> Option<String> {
        Some(lossy(&self.attr_string(entry.attr_value(name)?).ok()?.to_slice().ok()?))
    }

    /// Calls `read` on each unit of this one's file, until it gives something.
    pub fn in_any_unit<T>(self, read: impl Fn(Unit) -> Option<T>) -> Option<T> {
        self.dwarf.units().map_while(Result::ok).find_map(|header| {
            let unit = self.dwarf.unit(header).ok()?;
            read(Unit { inner: unit.unit_ref(self.dwarf), info: self.info })
        })
    }

    /// Calls `read` on the entry that an attribute refers to, which may lie in another unit or file.
    pub fn follow<T>(
        self,
        entry: &Entry,
        name: gimli::DwAt,
        read: impl FnOnce(Unit, &Entry) -> Option<T>,
    ) -> Option<T> {
        let Self { info, .. } = self;
        let target = match entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => return read(self, &info.or_noted(self.entry(offset))?),
            AttributeValue::DebugInfoRef(offset) => info.units.holding(self.dwarf, offset),
            // Without the supplement, its absence has been noted.
            AttributeValue::DebugInfoRefSup(offset) => info.units.holding(self.dwarf.sup()?, offset),
            AttributeValue::DebugTypesRef(signature) => {
                info.units.of_type(signature).or_else(|| info.split_files.packaged_type(signature, &info.units))
            }
            _ => return None,
        };
        let (other, offset) = info.or_noted(target.ok_or(Lack::Entry))?;
        let other = Unit { inner: info.or_noted(other.parsed())?, info };
        read(other, &info.or_noted(other.entry(offset))?)
    }
}
