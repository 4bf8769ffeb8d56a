//! Finds the unit that a reference leads into, and parses each at most once.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, DebugTypeSignature, UnitHeader, UnitOffset, UnitType};

use super::section::{Dwarf, Reader};

pub(super) struct LazyUnit {
    dwarf: Arc<Dwarf>,
    header: UnitHeader<Reader>,
    parsed: OnceLock<gimli::Result<gimli::Unit<Reader>>>,
}

impl LazyUnit {
    fn all_of(dwarf: &Arc<Dwarf>, headers: impl Iterator<Item = gimli::Result<UnitHeader<Reader>>>) -> Vec<Arc<Self>> {
        let unit = |header| Arc::new(Self { dwarf: dwarf.clone(), header, parsed: OnceLock::new() });
        headers.map_while(Result::ok).map(unit).collect()
    }

    pub fn parsed(&self) -> gimli::Result<gimli::UnitRef<'_, Reader>> {
        match self.parsed.get_or_init(|| self.dwarf.unit(self.header.clone())) {
            Ok(unit) => Ok(unit.unit_ref(&self.dwarf)),
            Err(error) => Err(*error),
        }
    }
}

/// An entry, by its unit and its offset there.
pub(super) type Target = (Arc<LazyUnit>, UnitOffset);

pub(super) struct Units {
    pub main: Arc<Dwarf>,
    of_main: OnceCell<Vec<Arc<LazyUnit>>>,
    of_supplement: OnceCell<Vec<Arc<LazyUnit>>>,
    types: RefCell<HashMap<DebugTypeSignature, Target>>,
    main_types_added: OnceCell<()>,
}

impl Units {
    pub fn new(main: Arc<Dwarf>) -> Self {
        Self {
            main,
            of_main: OnceCell::new(),
            of_supplement: OnceCell::new(),
            types: RefCell::default(),
            main_types_added: OnceCell::new(),
        }
    }

    /// The entry at an offset in `dwarf`, which is the main file's or its supplement's.
    pub fn holding(&self, dwarf: &Dwarf, offset: DebugInfoOffset) -> Option<Target> {
        let (owner, units) = match &self.main.sup {
            Some(supplement) if std::ptr::eq(dwarf, &**supplement) => (supplement, &self.of_supplement),
            _ if std::ptr::eq(dwarf, &*self.main) => (&self.main, &self.of_main),
            _ => return None,
        };
        let units = units.get_or_init(|| LazyUnit::all_of(owner, owner.units()));
        let before = units.partition_point(|unit| unit.header.offset().0 <= offset.0);
        let unit = units[..before].last()?;
        Some((unit.clone(), offset.to_unit_offset(&unit.header)?))
    }

    /// Makes a file's type units known. DWARF 4 has a section for them, and DWARF 5 puts them among the others.
    pub fn add_types(&self, dwarf: &Arc<Dwarf>) {
        for unit in LazyUnit::all_of(dwarf, dwarf.units().chain(dwarf.type_units())) {
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = unit.header.type_()
            {
                self.types.borrow_mut().insert(type_signature, (unit, type_offset));
            }
        }
    }

    pub fn of_type(&self, signature: DebugTypeSignature) -> Option<Target> {
        self.main_types_added.get_or_init(|| self.add_types(&self.main));
        self.types.borrow().get(&signature).cloned()
    }
}
