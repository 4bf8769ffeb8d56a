//! A loaded object's dynamic symbol table.

use std::ffi::CStr;
use std::ops::Range;
use std::ptr::NonNull;

use crate::arch::{ADDRESS_BITS, WORD, elf};

const DT_PLTRELSZ: isize = 2;
const DT_HASH: isize = 4;
const DT_STRTAB: isize = 5;
const DT_SYMTAB: isize = 6;
const DT_RELA: isize = 7;
const DT_RELASZ: isize = 8;
const DT_REL: isize = 17;
const DT_RELSZ: isize = 18;
const DT_PLTREL: isize = 20;
const DT_JMPREL: isize = 23;
const DT_GNU_HASH: isize = 0x6fff_fef5;
const DT_VERSYM: isize = 0x6fff_fff0;
const DT_VERDEF: isize = 0x6fff_fffc;
/// The highest index that stands for no version.
const NO_VERSION: u16 = 1;
const HIDDEN_VERSION: u16 = 0x8000;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;

#[derive(Clone, Copy)]
pub struct Dynamic {
    bias: usize,
    section: usize,
    strings: usize,
    symbols: usize,
    gnu_hash: usize,
    hash: usize,
    versions: usize,
    version_definitions: usize,
}

/// `Elf_Verdef`. Its offsets count from its own start.
#[repr(C)]
struct VersionDefinition {
    _revision_and_flags: [u16; 2],
    index: u16,
    _count_and_hash: [u16; 3],
    names_offset: u32,
    next_offset: u32,
}

/// Which of a name's versions to take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version<'a> {
    /// What a program linked today gets, or else the only one there is.
    Current,
    /// What a program gets that asks for this one: that, or a definition with no version.
    Named(&'a [u8]),
}

impl Dynamic {
    /// # Safety
    /// `section` is the dynamic section of an object with this bias, which stays loaded while the result is used.
    pub unsafe fn new(bias: usize, section: usize) -> Self {
        let mut dynamic =
            Self { bias, section, strings: 0, symbols: 0, gnu_hash: 0, hash: 0, versions: 0, version_definitions: 0 };
        for (tag, value) in dynamic.tags() {
            let address = dynamic.loaded(value);
            match tag {
                DT_HASH => dynamic.hash = address,
                DT_STRTAB => dynamic.strings = address,
                DT_SYMTAB => dynamic.symbols = address,
                DT_GNU_HASH => dynamic.gnu_hash = address,
                DT_VERSYM => dynamic.versions = address,
                DT_VERDEF => dynamic.version_definitions = address,
                _ => {}
            }
        }
        dynamic
    }

    fn tags(&self) -> impl Iterator<Item = (isize, usize)> + use<> {
        let section = self.section as *const (isize, usize);
        // SAFETY: the section ends with a zero tag, where this stops.
        (0..).map(move |index| unsafe { *section.add(index) }).take_while(|(tag, _)| *tag != 0)
    }

    /// The address that a tag's value stands for.
    fn loaded(&self, value: usize) -> usize {
        // The loader adds the bias in place, unless the section is read-only, as the vDSO's is. gVisor's
        // is linked above all of a program's addresses, so its bias wraps around.
        let is_relocated = value >= self.bias && (value as u64) >> ADDRESS_BITS == 0;
        if is_relocated { value } else { value.wrapping_add(self.bias) }
    }

    /// The addresses that the loader fills in, but for packed relative ones.
    pub fn relocated_words(&self) -> impl Iterator<Item = usize> {
        let value = |wanted: isize| self.tags().find(|(tag, _)| *tag == wanted).map_or(0, |(_, value)| value);
        let plt_kind = value(DT_PLTREL) as isize;
        let tables = [(DT_RELA, DT_RELASZ, DT_RELA), (DT_REL, DT_RELSZ, DT_REL), (DT_JMPREL, DT_PLTRELSZ, plt_kind)];
        tables.into_iter().flat_map(move |(start, length, kind)| {
            let (start, entry_bytes) = (self.loaded(value(start)), if kind == DT_RELA { 3 * WORD } else { 2 * WORD });
            // SAFETY: each entry of such a table starts with the offset of its word.
            let offsets =
                (start..start + value(length)).step_by(entry_bytes).map(|at| unsafe { *(at as *const usize) });
            offsets.map(|offset| self.bias.wrapping_add(offset))
        })
    }

    /// The GNU hash table's first hashed symbol, its buckets and its chain.
    fn gnu_table(&self) -> Option<(usize, &[u32], *const u32)> {
        // SAFETY: the table starts with four words, which say how long its filter and its buckets are.
        unsafe {
            let header = (self.gnu_hash as *const [u32; 4]).as_ref()?;
            let [bucket_count, first_hashed, filter_words, _] = header.map(|word| word as usize);
            let buckets = (self.gnu_hash + size_of_val(header) + WORD * filter_words) as *const u32;
            Some((first_hashed, std::slice::from_raw_parts(buckets, bucket_count), buckets.add(bucket_count)))
        }
    }

    /// The indices of the symbols in the GNU hash chain that `choose` picks from the buckets.
    fn chain(&self, choose: impl FnOnce(&[u32]) -> Option<&u32>) -> Option<Range<usize>> {
        let (first_hashed, buckets, chain) = self.gnu_table()?;
        let Some(first @ 1..) = choose(buckets).map(|first| *first as usize) else { return Some(0..0) };
        // SAFETY: a bucket names the start of a chain, whose last entry is odd.
        let last = (first..).find(|index| unsafe { *chain.add(index - first_hashed) } & 1 != 0)?;
        Some(first..last + 1)
    }

    /// The table as far as its hash table tells. With a name, only as far as that can be in it, and from where.
    fn table(&self, name: Option<&CStr>) -> (&[elf::Symbol], usize) {
        let hash = |name: &CStr| {
            name.to_bytes().iter().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(u32::from(*byte)))
        };
        let indices = match (self.gnu_table(), name) {
            (Some(_), Some(name)) => {
                self.chain(|buckets| buckets.get((hash(name) as usize).checked_rem(buckets.len())?))
            }
            (Some((first_hashed, ..)), None) => {
                self.chain(|buckets| buckets.iter().max()).map(|last| 0..last.end.max(first_hashed))
            }
            // SAFETY: the older hash table's second word counts the symbols.
            (None, _) => unsafe { (self.hash as *const [u32; 2]).as_ref() }.map(|[_, count]| 0..*count as usize),
        };
        let Some(indices) = indices.filter(|_| self.symbols != 0) else { return (&[], 0) };
        // SAFETY: the hash table names only symbols that there are.
        (unsafe { std::slice::from_raw_parts(self.symbols as *const elf::Symbol, indices.end) }, indices.start)
    }

    /// Each symbol that may have this name, or each of all.
    fn entries<'a>(&'a self, name: Option<&CStr>) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let (table, first) = self.table(name);
        table.iter().enumerate().skip(first).map(|(index, symbol)| Entry { dynamic: self, index, symbol })
    }

    /// A name's definitions, one for each version.
    pub fn definitions(&self, name: &CStr) -> impl Iterator<Item = Entry<'_>> {
        self.entries(Some(name)).filter(move |entry| entry.defines(name))
    }

    pub fn definition(&self, name: &CStr, version: Version) -> Option<Entry<'_>> {
        let mut definitions = self.entries(Some(name)).filter(|entry| entry.defines(name));
        match version {
            Version::Current => definitions.min_by_key(Entry::is_hidden),
            Version::Named(wanted) => definitions.find(|entry| entry.version().is_none_or(|has| has == wanted)),
        }
    }

    pub fn find(&self, name: &CStr, version: Version) -> Option<&elf::Symbol> {
        self.definition(name, version).map(|entry| entry.symbol)
    }

    /// A definition's address, with an indirect function resolved.
    pub fn address(&self, name: &CStr, version: Version) -> Option<usize> {
        let symbol = self.find(name, version)?;
        let address = self.bias.wrapping_add(symbol.st_value as usize);
        if symbol.st_info & 0xf != STT_GNU_IFUNC {
            return Some(address);
        }
        // SAFETY: such a symbol is a function that returns the implementation.
        Some(unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(address) }())
    }

    pub fn defines(&self, name: &CStr) -> bool {
        self.definitions(name).next().is_some()
    }

    /// Whether the object takes from another one a symbol whose name satisfies `wanted`.
    pub fn imports(&self, wanted: impl Fn(&[u8]) -> bool) -> bool {
        self.imported_names().any(|name| wanted(name.to_bytes()))
    }

    pub fn imported_names(&self) -> impl Iterator<Item = &CStr> {
        self.entries(None).filter(|entry| !entry.is_defined()).map(|entry| entry.name())
    }

    /// The names that it defines under this version, or under none.
    pub fn names_of_version(&self, version: Option<&[u8]>) -> impl Iterator<Item = &CStr> {
        self.entries(None)
            .filter(move |entry| entry.is_defined() && entry.version() == version)
            .map(|entry| entry.name())
    }

    pub fn bias(&self) -> usize {
        self.bias
    }
}

/// A symbol of an object's table.
pub struct Entry<'a> {
    dynamic: &'a Dynamic,
    index: usize,
    pub symbol: &'a elf::Symbol,
}

impl<'a> Entry<'a> {
    fn defines(&self, name: &CStr) -> bool {
        self.is_defined() && self.name() == name
    }

    pub fn is_plain_function(&self) -> bool {
        self.symbol.st_info & 0xf == STT_FUNC
    }

    fn name(&self) -> &'a CStr {
        // SAFETY: a symbol's name is a string in its object's table of them.
        unsafe { CStr::from_ptr((self.dynamic.strings + self.symbol.st_name as usize) as *const _) }
    }

    fn is_defined(&self) -> bool {
        self.symbol.st_shndx != 0
    }

    /// The index of its version, with a flag.
    fn version_word(&self) -> Option<u16> {
        let versions = NonNull::new(self.dynamic.versions as *mut u16)?;
        // SAFETY: a table of versions has one for each symbol.
        Some(unsafe { versions.add(self.index).read() })
    }

    /// Whether only a program that asks for its version gets it.
    pub fn is_hidden(&self) -> bool {
        self.version_word().is_some_and(|word| word & HIDDEN_VERSION != 0)
    }

    pub fn version(&self) -> Option<&'a [u8]> {
        let wanted = self.version_word()? & !HIDDEN_VERSION;
        let mut next = self.dynamic.version_definitions as *const VersionDefinition;
        // SAFETY: each definition leads to the next, and to the offset of its name in the table of strings.
        unsafe {
            while let Some(definition) = next.as_ref().filter(|_| wanted > NO_VERSION) {
                if definition.index == wanted {
                    let name = *next.byte_add(definition.names_offset as usize).cast::<u32>();
                    return Some(CStr::from_ptr((self.dynamic.strings + name as usize) as *const _).to_bytes());
                } else if definition.next_offset == 0 {
                    break;
                }
                next = next.byte_add(definition.next_offset as usize);
            }
        }
        None
    }
}
