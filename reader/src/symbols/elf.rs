//! An ELF file, and its table of symbols.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::trace::open_regular;

pub(super) struct Elf {
    pub path: PathBuf,
    /// Its size and its time of change.
    pub stamp: (u64, i64),
    map: Mmap,
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        let file = open_regular(path).ok()?;
        let metadata = file.metadata().ok()?;
        // SAFETY: the mapping is only read, and linkers and installers replace binaries instead of rewriting them.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        Some(Self { path: path.into(), stamp: (metadata.len(), metadata.mtime()), map })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    pub fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    pub fn build_id(&self) -> &[u8] {
        self.parse().and_then(|file| file.build_id().ok()?).unwrap_or_default()
    }

    pub fn has_dwarf(&self) -> bool {
        let has_content = |file: object::File| file.section_by_name(".debug_info")?.file_range();
        self.parse().and_then(has_content).is_some()
    }
}

pub(super) struct Symbol {
    pub start: u64,
    pub size: u64,
    pub name: Vec<u8>,
    pub is_data: bool,
}

/// Symbols by address. One without a size only marks a place.
#[derive(Default)]
pub(super) struct Symbols(Vec<Symbol>);

impl Symbols {
    /// How many symbols before an address may still reach over it.
    const OVERLAP: usize = 16;

    pub fn read<'a>(files: impl Iterator<Item = &'a Elf>) -> Self {
        let mut symbols = Vec::new();
        for file in files.filter_map(Elf::parse) {
            let defined = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| {
                !symbol.is_undefined()
                    && !matches!(symbol.kind(), SymbolKind::Tls | SymbolKind::File | SymbolKind::Section)
            });
            symbols.extend(defined.map(|symbol| Symbol {
                start: symbol.address(),
                size: symbol.size(),
                name: symbol.name_bytes().unwrap_or_default().into(),
                is_data: symbol.kind() == SymbolKind::Data,
            }));
        }
        // Among aliases, the shortest name is the public one.
        symbols.sort_by_key(|symbol| (symbol.start, std::cmp::Reverse(symbol.name.len())));
        Self(symbols)
    }

    /// Where a function starts, if only one has this name.
    pub fn function_named(&self, name: &[u8]) -> Option<u64> {
        let mut starts =
            self.0.iter().filter(|symbol| !symbol.is_data && symbol.name == name).map(|symbol| symbol.start);
        starts.next().filter(|first| starts.all(|other| other == *first))
    }

    /// The symbols that hold `address` or mark it, the closest first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        let before = &self.0[..self.0.partition_point(|symbol| symbol.start <= address)];
        before.iter().rev().take(Self::OVERLAP).filter(move |symbol| address - symbol.start < symbol.size.max(1))
    }
}
