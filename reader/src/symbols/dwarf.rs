//! Loads DWARF, and reads functions, lines and attributes from it.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use gimli::{AttributeValue, LittleEndian, Reader as _, UnwindSection};
use object::{Object, ObjectSection};

use super::elf::Elf;
use super::{Location, demangle};
use crate::text::lossy;

/// A section's bytes. Most stay in the mapping, so that only what is looked at is read from disk.
#[derive(Clone)]
pub(super) enum Section {
    Mapped(Arc<Elf>, std::ops::Range<usize>),
    Unpacked(Arc<Vec<u8>>),
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(elf, range) => &elf.bytes()[range.clone()],
            Self::Unpacked(bytes) => bytes,
        }
    }
}

impl std::fmt::Debug for Section {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} bytes", self.len())
    }
}

// SAFETY: the bytes lie behind an `Arc` and never change, so they stay put when a `Section` moves.
unsafe impl gimli::StableDeref for Section {}
// SAFETY: a clone shares that `Arc`.
unsafe impl gimli::CloneStableDeref for Section {}

pub(super) type Reader = gimli::EndianReader<LittleEndian, Section>;
pub(super) type Context = addr2line::Context<Reader>;
pub(super) type Unit<'a> = gimli::UnitRef<'a, Reader>;
pub(super) type Entry = gimli::DebuggingInformationEntry<Reader>;

fn section(elf: &Arc<Elf>, id: gimli::SectionId) -> Result<Reader, gimli::Error> {
    let data = elf.parse().and_then(|file| file.section_by_name(id.name())?.uncompressed_data().ok());
    let section = match data.unwrap_or_default() {
        Cow::Borrowed(bytes) if !bytes.is_empty() => {
            let start = bytes.as_ptr().addr() - elf.bytes().as_ptr().addr();
            Section::Mapped(elf.clone(), start..start + bytes.len())
        }
        bytes => Section::Unpacked(bytes.into_owned().into()),
    };
    Ok(Reader::new(section, LittleEndian))
}

pub(super) fn load(elf: &Arc<Elf>, supplement: Option<Arc<Elf>>) -> Option<Context> {
    let mut dwarf = gimli::Dwarf::load(|id| section(elf, id)).ok()?;
    if let Some(supplement) = supplement {
        dwarf.load_sup(|id| section(&supplement, id)).ok()?;
    }
    Context::from_dwarf(dwarf).ok()
}

/// The locations of the code at `code`, innermost first, each filled in from `base`.
pub(super) fn locate(context: &Context, code: u64, base: &Location) -> Vec<Location> {
    let mut locations = Vec::new();
    let Ok(mut frames) = context.find_frames(code).skip_all_loads() else { return locations };
    while let Ok(Some(frame)) = frames.next() {
        let place = frame.location.as_ref();
        locations.push(Location {
            function: frame.function.and_then(|function| Some(demangle(&function.name.to_slice().ok()?))),
            file: place.and_then(|place| place.file).map(Into::into),
            line: place.and_then(|place| place.line).filter(|line| *line > 0),
            column: place.and_then(|place| place.column).filter(|column| *column > 0),
            inlined: true,
            ..base.clone()
        });
    }
    locations
}

/// The register and the offset that give the canonical frame address at `code`.
pub(super) fn frame_address_rule(binary: &Elf, code: u64) -> Option<(gimli::Register, i64)> {
    let file = binary.parse()?;
    let section = file.section_by_name(".eh_frame")?;
    let frames = gimli::EhFrame::new(section.data().ok()?, LittleEndian);
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
    let mut context = gimli::UnwindContext::new();
    match frames.unwind_info_for_address(&bases, &mut context, code, gimli::EhFrame::cie_from_offset).ok()?.cfa() {
        gimli::CfaRule::RegisterAndOffset { register, offset } => Some((*register, *offset)),
        gimli::CfaRule::Expression(_) => None,
    }
}

/// A string attribute.
pub(super) fn text(unit: Unit, entry: &Entry, name: gimli::DwAt) -> Option<String> {
    Some(lossy(&unit.attr_string(entry.attr_value(name)?).ok()?.to_slice().ok()?))
}

/// Calls `read` on the entry that an attribute refers to, which may lie in another unit or file.
pub(super) fn follow<T>(
    unit: Unit,
    entry: &Entry,
    name: gimli::DwAt,
    read: impl FnOnce(Unit, &Entry) -> Option<T>,
) -> Option<T> {
    let (dwarf, offset) = match entry.attr_value(name)? {
        AttributeValue::UnitRef(offset) => return read(unit, &unit.entry(offset).ok()?),
        AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
        AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
        _ => return None,
    };
    let mut headers = dwarf.units().map_while(Result::ok);
    let (offset, header) = headers.find_map(|header| Some((offset.to_unit_offset(&header)?, header)))?;
    let other = dwarf.unit(header).ok()?;
    read(other.unit_ref(dwarf), &other.entry(offset).ok()?)
}
