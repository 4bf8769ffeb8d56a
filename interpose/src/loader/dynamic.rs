//! A loaded object's dynamic symbol table.

use std::ffi::CStr;

use libc::Elf64_Sym;

const DT_HASH: isize = 4;
const DT_STRTAB: isize = 5;
const DT_SYMTAB: isize = 6;
const DT_GNU_HASH: isize = 0x6fff_fef5;
const DT_VERSYM: isize = 0x6fff_fff0;
const DT_VERDEF: isize = 0x6fff_fffc;
/// The highest index that stands for no version.
const NO_VERSION: u16 = 1;
const HIDDEN_VERSION: u16 = 0x8000;
const STT_GNU_IFUNC: u8 = 10;

#[derive(Clone, Copy, Default)]
pub struct Dynamic {
    bias: usize,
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
        let mut dynamic = Self { bias, ..Self::default() };
        // SAFETY: the section ends with a zero tag, where this stops.
        let entries = (0..).map(|index| unsafe { *(section as *const (isize, usize)).add(index) });
        for (tag, value) in entries.take_while(|(tag, _)| *tag != 0) {
            // The loader adds the bias in place, unless the section is read-only.
            let address = if value < bias { value + bias } else { value };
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

    fn item<T>(&self, table: usize, index: usize) -> &T {
        // SAFETY: the tables are the loader's own, and every index here comes from them.
        unsafe { &*(table as *const T).add(index) }
    }

    pub fn symbol(&self, index: usize) -> &Elf64_Sym {
        self.item(self.symbols, index)
    }

    pub fn name(&self, symbol: &Elf64_Sym) -> &CStr {
        self.string(symbol.st_name)
    }

    fn string(&self, offset: u32) -> &CStr {
        // SAFETY: every offset here comes from the object's own tables, and is that of a string.
        unsafe { CStr::from_ptr((self.strings + offset as usize) as *const _) }
    }

    /// Whether only a program that asks for its version gets the symbol with this index.
    pub fn is_hidden(&self, index: usize) -> bool {
        self.versions != 0 && self.item::<u16>(self.versions, index) & HIDDEN_VERSION != 0
    }

    pub fn version_of(&self, index: usize) -> Option<&[u8]> {
        if self.versions == 0 || self.version_definitions == 0 {
            return None;
        }
        let wanted = self.item::<u16>(self.versions, index) & !HIDDEN_VERSION;
        let mut place = self.version_definitions;
        loop {
            let definition: &VersionDefinition = self.item(place, 0);
            if definition.index == wanted && wanted > NO_VERSION {
                return Some(self.string(*self.item(place + definition.names_offset as usize, 0)).to_bytes());
            } else if definition.next_offset == 0 {
                return None;
            }
            place += definition.next_offset as usize;
        }
    }

    /// The GNU hash table's first hashed symbol, its buckets and its chain.
    fn gnu_parts(&self) -> (usize, &[u32], usize) {
        let [bucket_count, first_hashed, filter_words, _] =
            self.item::<[u32; 4]>(self.gnu_hash, 0).map(|word| word as usize);
        let buckets = self.gnu_hash + 16 + 8 * filter_words;
        // SAFETY: the table's header says how many there are.
        (
            first_hashed,
            unsafe { std::slice::from_raw_parts(buckets as *const u32, bucket_count) },
            buckets + 4 * bucket_count,
        )
    }

    /// The symbols in the GNU hash chain that starts at `first`.
    fn chain(&self, first: usize) -> std::ops::Range<usize> {
        let (first_hashed, _, chain) = self.gnu_parts();
        if first == 0 {
            return 0..0;
        }
        let last = (first..).find(|index| self.item::<u32>(chain, index - first_hashed) & 1 != 0);
        first..last.map_or(first, |last| last + 1)
    }

    pub fn symbols(&self) -> impl Iterator<Item = &Elf64_Sym> {
        (0..self.count()).map(|index| self.symbol(index))
    }

    fn count(&self) -> usize {
        if self.gnu_hash != 0 {
            let (first_hashed, buckets, _) = self.gnu_parts();
            first_hashed.max(self.chain(buckets.iter().max().map_or(0, |first| *first as usize)).end)
        } else if self.hash != 0 {
            *self.item::<u32>(self.hash, 1) as usize
        } else {
            0
        }
    }

    /// The indices of a name's definitions, one for each version.
    pub fn definitions(&self, name: &CStr) -> impl Iterator<Item = usize> {
        let candidates = if self.gnu_hash == 0 {
            0..self.count()
        } else {
            let hash =
                name.to_bytes().iter().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(u32::from(*byte)));
            let (_, buckets, _) = self.gnu_parts();
            self.chain((hash as usize).checked_rem(buckets.len()).map_or(0, |bucket| buckets[bucket] as usize))
        };
        candidates.filter(move |index| self.symbol(*index).st_shndx != 0 && self.name(self.symbol(*index)) == name)
    }

    /// The index of a definition.
    pub fn index_of(&self, name: &CStr, version: Version) -> Option<usize> {
        let mut definitions = self.definitions(name);
        match version {
            Version::Current => definitions.min_by_key(|index| self.is_hidden(*index)),
            Version::Named(wanted) => definitions.find(|index| self.version_of(*index).is_none_or(|has| has == wanted)),
        }
    }

    pub fn find(&self, name: &CStr, version: Version) -> Option<&Elf64_Sym> {
        self.index_of(name, version).map(|index| self.symbol(index))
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
        self.symbols().any(|symbol| symbol.st_shndx == 0 && wanted(self.name(symbol).to_bytes()))
    }

    pub fn bias(&self) -> usize {
        self.bias
    }
}
