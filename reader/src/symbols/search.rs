//! Finds a recorded module's binary and its debug file.

use std::path::{Path, PathBuf};

use cutrace_format::record::Module;
use object::Object;

use super::elf::{Elf, SupplementLink};
use crate::text::{hex, path};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Where to look for files, besides the paths that they had when they were recorded.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// Binaries and debug files, or folders of them. A folder may hold them by name, by their whole
    /// recorded path or any end of it, or under `.build-id/`.
    pub symbols: Vec<PathBuf>,
    /// Folders of source files, which are found by any end of their recorded path.
    pub sources: Vec<PathBuf>,
    /// Whether to ask the debuginfod servers in `DEBUGINFOD_URLS` for what is not here.
    pub download: bool,
}

/// `root` joined with all of `path`, and then with ever shorter ends of it.
pub(super) fn under<'a>(root: &'a Path, path: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    let parts: Vec<_> = path.iter().filter(|part| *part != "/").collect();
    (0..parts.len()).map(move |skipped| root.join(parts[skipped..].iter().collect::<PathBuf>()))
}

fn by_build_id(root: &Path, build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(root.join(format!(".build-id/{}/{}.debug", hex(first), hex(rest))))
}

fn first_match(paths: impl IntoIterator<Item = PathBuf>, matches: impl Fn(&Elf) -> bool) -> Option<Elf> {
    paths.into_iter().filter_map(|path| Elf::open(&path)).find(matches)
}

impl Search {
    /// The paths that the user gave, each as a file and as a folder that may hold `wanted`.
    fn given<'a>(&'a self, wanted: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        self.symbols.iter().flat_map(move |root| std::iter::once(root.clone()).chain(under(root, wanted)))
    }

    fn in_build_id_folders<'a>(&'a self, build_id: &'a [u8]) -> impl Iterator<Item = PathBuf> + 'a {
        let roots = self.symbols.iter().flat_map(|root| [root.clone(), root.join(&SYSTEM_DEBUG_FOLDER[1..])]);
        roots.chain([SYSTEM_DEBUG_FOLDER.into()]).filter_map(|root| by_build_id(&root, build_id))
    }

    pub(super) fn binary(&self, module: &Module) -> Option<Elf> {
        let recorded = path(&module.path);
        first_match(std::iter::once(recorded.into()).chain(self.given(recorded)), |elf| {
            elf.build_id() == module.build_id && (!module.build_id.is_empty() || module.stamp == Some(elf.stamp))
        })
    }

    /// A split debug file, or an unstripped copy of the binary.
    pub(super) fn debug_file(&self, module: &Module, binary: Option<&Elf>) -> Option<Elf> {
        let recorded = path(&module.path);
        let link = binary.and_then(|binary| binary.parse()?.gnu_debuglink().ok()?);
        let mut candidates: Vec<_> = self.in_build_id_folders(&module.build_id).collect();
        for binary_path in binary.map(|binary| binary.path.as_path()).into_iter().chain([recorded]) {
            let Some(folder) = binary_path.parent() else { continue };
            let name = link.map_or_else(|| binary_path.with_added_extension("debug"), |(name, _)| path(name).into());
            let beside = folder.join(&name);
            candidates.extend([beside.clone(), folder.join(".debug").join(name.file_name().unwrap_or_default())]);
            candidates.extend(under(SYSTEM_DEBUG_FOLDER.as_ref(), &beside).take(1).chain(self.given(&beside)));
        }
        candidates.extend(self.given(recorded));
        let matches = |elf: &Elf| match module.build_id.is_empty() {
            true => link.is_some_and(|(_, checksum)| crc32fast::hash(elf.bytes()) == checksum),
            false => elf.build_id() == module.build_id,
        };
        let has_symbols = |elf: &Elf| elf.parse().is_some_and(|file| file.symbol_table().is_some());
        first_match(candidates.clone(), |elf| elf.has_dwarf() && matches(elf))
            .or_else(|| first_match(candidates, |elf| has_symbols(elf) && matches(elf)))
    }

    pub(super) fn supplement(&self, debug: &Elf, link: &SupplementLink) -> Option<Elf> {
        let real = debug.path.canonicalize().ok()?;
        let beside = std::iter::once(real.with_file_name(link.path)).chain(under(real.parent()?, link.path));
        let candidates = beside.chain(self.given(link.path)).chain(self.in_build_id_folders(link.id));
        first_match(candidates, |elf| elf.is_supplement(link)).or_else(|| self.downloaded(link.id).ok()?)
    }

    /// Where the `.dwp` file of a binary or a debug file may be.
    pub(super) fn package_candidates(&self, owner: &Path) -> Vec<PathBuf> {
        let beside = owner.with_added_extension("dwp");
        self.given(&beside).chain([beside.clone()]).collect()
    }

    /// Where a `.dwo` file may be: where the compiler left it, or moved along with one of `owners`.
    pub(super) fn split_candidates(&self, recorded: &Path, owners: &[PathBuf]) -> Vec<PathBuf> {
        let moved = owners.iter().filter_map(|owner| owner.parent()).flat_map(|folder| under(folder, recorded));
        std::iter::once(recorded.into()).chain(moved).chain(self.given(recorded)).collect()
    }

    /// An error says that the client library is missing.
    pub(super) fn downloaded(&self, build_id: &[u8]) -> Result<Option<Elf>, super::debuginfod::NoClient> {
        let file = if self.download && !build_id.is_empty() { super::debuginfod::fetch(build_id)? } else { None };
        Ok(first_match(file, |elf| elf.build_id() == build_id))
    }
}
