//! The parts of ELF that cubins and core dumps share.

use object::LittleEndian as Le;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable};

use crate::bytes::{u16_at, u32_at, u64_at, until_zero};

pub const MAGIC: &[u8] = b"\x7fELF";
const MACHINE_CUDA: u16 = 190;
const SYMBOL_TABLE: u32 = 2;
const SYMBOL_BYTES: usize = 24;
const FUNCTION: u8 = 2;

pub struct Elf<'a> {
    bytes: &'a [u8],
    table: SectionTable<'a, FileHeader64<Le>>,
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub index: usize,
    pub name: &'a [u8],
    pub kind: u32,
    pub link: usize,
    pub info: usize,
    pub data: &'a [u8],
    entry_bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub is_function: bool,
    pub section: usize,
    pub value: u64,
    pub size: u64,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        if u16_at(bytes, 18)? != MACHINE_CUDA {
            return None;
        }
        // Not `FileHeader::parse`, which refuses the toolkit versions that old cubins have as their ELF version.
        let (header, _) = object::pod::from_bytes::<FileHeader64<Le>>(bytes).ok()?;
        Some(Self { bytes, table: header.sections(Le, bytes).ok()? })
    }

    pub fn sections(&self) -> impl Iterator<Item = Section<'a>> {
        self.table.iter().enumerate().map(|(index, header)| self.describe(index, header))
    }

    pub fn section(&self, index: usize) -> Option<Section<'a>> {
        Some(self.describe(index, self.table.iter().as_slice().get(index)?))
    }

    pub fn named(&self, name: &str) -> Option<Section<'a>> {
        self.sections().find(|section| section.name == name.as_bytes())
    }

    fn describe(&self, index: usize, header: &SectionHeader64<Le>) -> Section<'a> {
        Section {
            index,
            name: self.table.section_name(Le, header).unwrap_or_default(),
            kind: u32_at(object::pod::bytes_of(header), 4).unwrap_or(0),
            link: header.sh_link(Le) as usize,
            info: header.sh_info(Le) as usize,
            data: header.data(Le, self.bytes).unwrap_or_default(),
            entry_bytes: header.sh_entsize(Le) as usize,
        }
    }

    pub fn symbols(&self) -> Vec<Symbol<'a>> {
        let Some(table) = self.sections().find(|section| section.kind == SYMBOL_TABLE) else { return Vec::new() };
        let names = self.section(table.link).map_or(&[][..], |section| section.data);
        let symbol = |entry: &[u8]| {
            Some(Symbol {
                name: until_zero(names.get(u32_at(entry, 0)? as usize..).unwrap_or_default()),
                is_function: entry.get(4)? & 0xf == FUNCTION,
                section: u16_at(entry, 6)?.into(),
                value: u64_at(entry, 8)?,
                size: u64_at(entry, 16)?,
            })
        };
        table.data.chunks_exact(SYMBOL_BYTES).filter_map(symbol).collect()
    }

    /// The virtual architecture that a cubin was compiled from: 80 for `compute_80`.
    pub fn virtual_architecture(&self) -> Option<u32> {
        match self.named(".note.nv.cuinfo").or_else(|| self.named(".note.nv.cuver")) {
            // After the note's header, its owner's name and a version.
            Some(note) => u16_at(note.data, 26).map(u32::from),
            None => Some(u32_at(self.bytes, 48)? >> 16 & 0xff),
        }
    }
}

impl<'a> Section<'a> {
    pub fn entries(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let data = if self.entry_bytes == 0 { &[] } else { self.data };
        data.chunks_exact(self.entry_bytes.max(1))
    }

    pub fn entry(&self, index: usize) -> Option<&'a [u8]> {
        self.data.get(index.checked_mul(self.entry_bytes)?..)?.get(..self.entry_bytes)
    }
}
