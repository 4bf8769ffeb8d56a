//! Split DWARF: each unit's `.dwo` file, or the `.dwp` package that holds them all.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use gimli::{DebugTypeSignature, DwarfPackage, DwarfSections, Section as _, UnitType};

use super::Search;
use super::dwarf::Lack;
use super::elf::Elf;
use super::section::{self, Dwarf, Reader};
use super::units::{Target, Units};
use crate::text::path;

pub(super) struct SplitFiles {
    /// The binary and its debug file, beside which the others may lie.
    owners: Vec<PathBuf>,
    search: Arc<Search>,
    packages: OnceCell<Vec<DwarfPackage<Reader>>>,
}

impl SplitFiles {
    pub fn new(mut owners: Vec<PathBuf>, search: Arc<Search>) -> Self {
        owners.dedup();
        Self { owners, search, packages: OnceCell::new() }
    }

    /// A package has no build id, but only the right one has a unit's id.
    fn packages(&self) -> &[DwarfPackage<Reader>] {
        let open = |candidate: PathBuf| {
            let elf = Arc::new(Elf::open(&candidate)?);
            DwarfPackage::load(|id| section::read(&elf, id.dwo_name()), section::empty()).ok()
        };
        let candidates = self.owners.iter().flat_map(|owner| self.search.package_candidates(owner));
        self.packages.get_or_init(|| candidates.filter_map(open).collect())
    }

    /// The unit that a skeleton stands for. The types in its file become known to `units`.
    pub fn unit(&self, skeleton: &SplitDwarfLoad<Reader>, units: &Units) -> Result<Arc<Dwarf>, Lack> {
        let in_package = |package: &DwarfPackage<_>| package.find_cu(skeleton.dwo_id, &skeleton.parent).ok()?;
        if let Some(unit) = self.packages().iter().find_map(in_package) {
            return Ok(unit.into());
        }
        let part = |text: &Option<Reader>| path(text.as_ref().map_or(&[], Reader::bytes)).to_owned();
        let recorded = part(&skeleton.comp_dir).join(part(&skeleton.path));
        let candidates = self.search.split_candidates(&recorded, &self.owners);
        let found = candidates.iter().find_map(|candidate| read_split_file(candidate, skeleton, units));
        found.map(Arc::new).ok_or_else(|| Lack::File(recorded.display().to_string()))
    }

    pub fn packaged_type(&self, signature: DebugTypeSignature, units: &Units) -> Option<Target> {
        let found = self.packages().iter().find_map(|package| package.find_tu(signature, &units.main).ok()?)?;
        units.add_types(&found.into());
        units.of_type(signature)
    }
}

fn read_split_file(file: &Path, skeleton: &SplitDwarfLoad<Reader>, units: &Units) -> Option<Dwarf> {
    let elf = Arc::new(Elf::open(file)?);
    let sections = DwarfSections::load(|id| section::read(&elf, id.dwo_name())).ok()?;
    let [mut whole, mut alone] = [sections.borrow(Reader::clone), sections.borrow(Reader::clone)];
    whole.make_dwo(&skeleton.parent);
    alone.make_dwo(&skeleton.parent);

    let mut headers = whole.units().map_while(Result::ok);
    let header = headers.find(|header| !matches!(header.type_(), UnitType::SplitType { .. }))?;
    if whole.unit(header.clone()).ok()?.dwo_id != Some(skeleton.dwo_id) {
        return None;
    }
    // addr2line takes the first unit that it sees, which may be a type's.
    let start = header.offset().0;
    alone.debug_info = whole.debug_info.reader().range(start..start + header.length_including_self()).into();
    units.add_types(&whole.into());
    Some(alone)
}
