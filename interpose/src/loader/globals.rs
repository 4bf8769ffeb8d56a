//! A module's variables, from the symbol table of its file or else its dynamic symbols.

use std::ops::Range;

use super::modules::Module;
use crate::arch::elf;
use crate::sys::file::File;
use crate::sys::memory::Mapping;
use crate::sys::zeroed::Lasting;

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const STT_OBJECT: u8 = 1;
const STT_TLS: u8 = 6;
/// Sections whose variables are separate objects. A program may treat a section of its own as one array.
const ORDINARY_SECTIONS: [&[u8]; 7] =
    [b".data", b".bss", b".rodata", b".data.rel.ro", b".ldata", b".lbss", b".lrodata"];

/// Loaded on first use.
pub struct Globals(Lasting<Variables>);

#[derive(Default)]
pub struct Variables {
    /// As addresses in the file, in order. Overlapping symbols are merged.
    ranges: Vec<Range<usize>>,
    /// The same, as offsets in a thread's block.
    thread_locals: Vec<Range<usize>>,
    sections: Vec<Range<usize>>,
    /// Whether the file has its full symbol table.
    pub complete: bool,
}

pub enum Found {
    Variable(Range<usize>),
    /// No symbol covers this range.
    Gap(Range<usize>),
}

#[derive(Clone, Copy)]
pub enum Storage {
    Static,
    ThreadLocal,
}

fn find(ranges: &[Range<usize>], address: usize) -> Found {
    let after = ranges.partition_point(|range| range.start <= address);
    match after.checked_sub(1).map(|index| &ranges[index]) {
        Some(range) if range.contains(&address) => Found::Variable(range.clone()),
        before => {
            Found::Gap(before.map_or(0, |range| range.end)..ranges.get(after).map_or(usize::MAX, |range| range.start))
        }
    }
}

impl Variables {
    pub fn at(&self, address: usize) -> Found {
        find(&self.ranges, address)
    }

    pub fn thread_local_at(&self, offset: usize) -> Found {
        find(&self.thread_locals, offset)
    }

    /// Whether an access takes in a section from its start to its end, as a checkpoint or a collector does.
    pub fn covers_a_section(&self, access: Range<usize>) -> bool {
        let starts_a_section = |section: &&Range<usize>| section.start == access.start;
        let ends_with_one = self.sections.iter().any(|section| access.end.abs_diff(section.end) < 16);
        ends_with_one
            && self.sections.iter().find(starts_a_section).is_some_and(|section| self.count_within(section) > 1)
    }

    fn count_within(&self, section: &Range<usize>) -> usize {
        self.ranges.iter().filter(|range| section.contains(&range.start)).count()
    }
}

impl Globals {
    pub const fn unread() -> Self {
        Self(Lasting::empty())
    }

    pub fn get(&self, module: &Module) -> &Variables {
        self.0.get().unwrap_or_else(|| {
            // If another thread wins, this copy is leaked, once.
            let loaded = &*Box::leak(Box::new(load(module).unwrap_or_default()));
            self.0.replace(None, Some(loaded));
            loaded
        })
    }
}

/// The name of the largest variable that starts at this address in the file.
pub fn name_of(module: &Module, storage: Storage, start: usize) -> Option<Vec<u8>> {
    let file = ElfFile::of(module)?;
    let table = file.symbol_table()?;
    let symbol = file
        .variables(&table, storage)
        .filter(|symbol| symbol.st_value as usize == start)
        .max_by_key(|symbol| symbol.st_size)?;
    let name = file.string(&file.section(table.sh_link as usize)?, symbol.st_name)?;
    name.split(|byte| *byte == b'@').next().map(<[u8]>::to_vec)
}

/// The symbols that a module's file defines, whether it exports them or not, with their addresses in the process.
#[inline(never)]
pub fn definitions(module: &Module, is_wanted: fn(&[u8]) -> bool) -> Option<Vec<(Vec<u8>, Range<usize>)>> {
    let file = ElfFile::of(module)?;
    let table = file.symbol_table()?;
    let names = file.section(table.sh_link as usize)?;
    let definition = |symbol: elf::Symbol| {
        let name = file.string(&names, symbol.st_name).filter(|name| symbol.st_shndx != 0 && is_wanted(name))?;
        let start = module.image.bias.wrapping_add(symbol.st_value as usize);
        Some((name.to_vec(), start..start.saturating_add(symbol.st_size as usize)))
    };
    Some(file.symbols(&table).filter_map(definition).collect())
}

#[inline(never)]
pub fn has_section(module: &Module, name: &[u8]) -> bool {
    let find = |file: ElfFile| {
        let names = file.section(file.item::<elf::Header>(0, 0)?.e_shstrndx.into())?;
        file.sections().find(|section| file.string(&names, section.sh_name) == Some(name))
    };
    ElfFile::of(module).and_then(find).is_some()
}

fn load(module: &Module) -> Option<Variables> {
    let file = ElfFile::of(module)?;
    let table = file.symbol_table()?;
    let extent = |start: usize, size: usize| start..start.saturating_add(size);
    let merged = |storage| {
        let mut ranges: Vec<_> = file
            .variables(&table, storage)
            .map(|symbol| extent(symbol.st_value as usize, symbol.st_size as usize))
            .collect();
        sort_by_start(&mut ranges);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        ranges
    };
    let thread_locals = module.image.thread_block().map_or(Vec::new(), |_| merged(Storage::ThreadLocal));
    let sections = file
        .ordinary
        .iter()
        .filter_map(|index| file.section(*index))
        .map(|section| extent(section.sh_addr as usize, section.sh_size as usize));
    Some(Variables {
        ranges: merged(Storage::Static),
        thread_locals,
        sections: sections.collect(),
        complete: table.sh_type == SHT_SYMTAB,
    })
}

/// A heap sort: the standard sorts take kilobytes of stack, which the calling thread may not have.
fn sort_by_start(ranges: &mut Vec<Range<usize>>) {
    let heap: std::collections::BinaryHeap<_> = ranges.iter().map(|range| (range.start, range.end)).collect();
    *ranges = heap.into_sorted_vec().into_iter().map(|(start, end)| start..end).collect();
}

struct ElfFile {
    mapping: Mapping,
    /// The indices of the [`ORDINARY_SECTIONS`].
    ordinary: Vec<usize>,
}

impl ElfFile {
    fn of(module: &Module) -> Option<Self> {
        let mapping = File::open(&module.record.path, libc::O_RDONLY).and_then(|file| file.map_for_reading()).ok()?;
        if !module.image.is_loaded_from(mapping.bytes()) {
            return None;
        }
        let mut file = Self { mapping, ordinary: Vec::new() };
        let names = file.section(file.item::<elf::Header>(0, 0)?.e_shstrndx.into())?;
        let is_ordinary = |section: &elf::Section| {
            file.string(&names, section.sh_name).is_some_and(|name| ORDINARY_SECTIONS.contains(&name))
        };
        file.ordinary =
            file.sections().enumerate().filter(|(_, section)| is_ordinary(section)).map(|(index, _)| index).collect();
        Some(file)
    }

    /// An entry of the table at `offset`. `T` is one of libc's ELF structs.
    fn item<T: Copy>(&self, offset: usize, index: usize) -> Option<T> {
        let bytes = self.mapping.bytes().get(offset..)?.get(index * size_of::<T>()..)?.get(..size_of::<T>())?;
        // SAFETY: enough bytes, and any bytes are such a struct.
        Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    fn section(&self, index: usize) -> Option<elf::Section> {
        let header: elf::Header = self.item(0, 0)?;
        self.item(header.e_shoff as usize, index).filter(|_| index < header.e_shnum.into())
    }

    fn sections(&self) -> impl Iterator<Item = elf::Section> {
        (0..).map_while(|index| self.section(index))
    }

    fn string(&self, table: &elf::Section, offset: u32) -> Option<&[u8]> {
        self.mapping.bytes().get(table.sh_offset as usize..)?.get(offset as usize..)?.split(|byte| *byte == 0).next()
    }

    fn symbol_table(&self) -> Option<elf::Section> {
        [SHT_SYMTAB, SHT_DYNSYM].into_iter().find_map(|kind| self.sections().find(|section| section.sh_type == kind))
    }

    fn symbols(&self, table: &elf::Section) -> impl Iterator<Item = elf::Symbol> {
        (0..table.sh_size as usize / size_of::<elf::Symbol>())
            .map_while(|index| self.item(table.sh_offset as usize, index))
    }

    fn variables(&self, table: &elf::Section, storage: Storage) -> impl Iterator<Item = elf::Symbol> {
        self.symbols(table).filter(move |symbol| {
            symbol.st_size > 0
                && match storage {
                    Storage::Static => {
                        symbol.st_info & 0xf == STT_OBJECT && self.ordinary.contains(&symbol.st_shndx.into())
                    }
                    Storage::ThreadLocal => symbol.st_info & 0xf == STT_TLS && symbol.st_shndx != 0,
                }
        })
    }
}
