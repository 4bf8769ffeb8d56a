//! An ELF file, and its table of symbols.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gimli::{EndianSlice, LittleEndian, Reader};
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::text::path;
use crate::trace::open_regular;

pub(super) struct Elf {
    pub path: PathBuf,
    /// Its size and its time of change.
    pub stamp: (u64, i64),
    map: Mmap,
}

/// Names the file that `dwz` made of what several debug files share.
pub(super) struct SupplementLink<'a> {
    pub path: &'a Path,
    /// That file's build id or, in DWARF 5's own scheme, the checksum that it holds too.
    pub id: &'a [u8],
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

    pub fn supplement_link(&self) -> Option<SupplementLink<'_>> {
        let gnu_link = self.parse()?.gnu_debugaltlink().ok()?;
        let (name, id) = gnu_link.or_else(|| self.debug_sup())?;
        Some(SupplementLink { path: path(name), id })
    }

    pub fn is_supplement(&self, link: &SupplementLink) -> bool {
        match self.debug_sup() {
            Some((name, checksum)) => name.is_empty() && checksum == link.id,
            None => self.build_id() == link.id,
        }
    }

    /// The file name and the checksum in `.debug_sup`. The supplement's own has no name.
    fn debug_sup(&self) -> Option<(&[u8], &[u8])> {
        const VERSION_AND_FLAG_BYTES: usize = 3;
        let section = self.parse()?.section_by_name(".debug_sup")?.data().ok()?;
        let mut rest = EndianSlice::new(section.get(VERSION_AND_FLAG_BYTES..)?, LittleEndian);
        let name = rest.read_null_terminated_slice().ok()?;
        let length = rest.read_uleb128().ok()?;
        Some((name.slice(), rest.slice().get(..length as usize)?))
    }
}

pub(super) struct Symbol {
    pub start: u64,
    pub size: u64,
    pub name: Vec<u8>,
    pub is_data: bool,
}

/// Symbols by address. One without a size only marks an address.
pub(super) struct Symbols {
    sorted: Vec<Symbol>,
    /// `None` for a name that several functions have.
    starts_by_name: OnceLock<HashMap<Vec<u8>, Option<u64>>>,
}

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
        Self { sorted: symbols, starts_by_name: OnceLock::new() }
    }

    /// Where a function starts, if only one has this name.
    pub fn function_named(&self, name: &[u8]) -> Option<u64> {
        let index = || {
            let mut starts = HashMap::new();
            for function in self.sorted.iter().filter(|symbol| !symbol.is_data) {
                let start = starts.entry(function.name.clone()).or_insert(Some(function.start));
                start.take_if(|start| *start != function.start);
            }
            starts
        };
        *self.starts_by_name.get_or_init(index).get(name)?
    }

    /// The symbols that hold `address` or mark it, the closest first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        let before = &self.sorted[..self.sorted.partition_point(|symbol| symbol.start <= address)];
        before.iter().rev().take(Self::OVERLAP).filter(move |symbol| address - symbol.start < symbol.size.max(1))
    }
}
