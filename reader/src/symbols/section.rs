//! DWARF's sections, as gimli reads them.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use gimli::LittleEndian;
use object::{Object, ObjectSection};

use super::elf::Elf;

pub(super) type Reader = gimli::EndianReader<LittleEndian, Section>;
pub(super) type Dwarf = gimli::Dwarf<Reader>;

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

pub(super) fn empty() -> Reader {
    Reader::new(Section::Unpacked(Arc::default()), LittleEndian)
}

/// All that a file has under this name. gcc gives each type unit of a `.dwo` file a section of its own.
pub(super) fn read(elf: &Arc<Elf>, name: Option<&str>) -> gimli::Result<Reader> {
    let (Some(file), Some(name)) = (elf.parse(), name) else { return Ok(empty()) };
    let mut sections: Vec<_> = file.sections().filter(|section| section.name() == Ok(name)).collect();
    if sections.is_empty() {
        // Old linkers compress a section under another name, which only this look-up knows.
        sections.extend(file.section_by_name(name));
    }
    let parts: Result<Vec<_>, _> = sections.iter().map(|section| section.uncompressed_data()).collect();
    let mut parts = parts.map_err(|_| gimli::Error::Io)?;
    let section = match &mut parts[..] {
        [Cow::Borrowed(bytes)] if !bytes.is_empty() => {
            let start = bytes.as_ptr().addr() - elf.bytes().as_ptr().addr();
            Section::Mapped(elf.clone(), start..start + bytes.len())
        }
        [Cow::Owned(bytes)] => Section::Unpacked(std::mem::take(bytes).into()),
        several => Section::Unpacked(several.concat().into()),
    };
    Ok(Reader::new(section, LittleEndian))
}
