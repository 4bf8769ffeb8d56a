//! What `.eh_frame` says of the function at an address. Stripping leaves that section alone.

use std::ops::Range;

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, UnwindContext, UnwindSection};
use object::{Object, ObjectSection};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub(super) struct CallFrame<'a> {
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    entry: gimli::FrameDescriptionEntry<Bytes<'a>>,
}

impl<'a> CallFrame<'a> {
    pub fn at(file: &object::File<'a>, code: u64) -> Option<Self> {
        let (entries, index) = (file.section_by_name(".eh_frame")?, file.section_by_name(".eh_frame_hdr")?);
        let address_size = file.architecture().address_size()?.bytes();
        let bases = BaseAddresses::default().set_eh_frame(entries.address()).set_eh_frame_hdr(index.address());
        let mut section = EhFrame::new(entries.data().ok()?, LittleEndian);
        section.set_address_size(address_size);
        let index = EhFrameHdr::new(index.data().ok()?, LittleEndian).parse(&bases, address_size).ok()?;
        let entry = index.table()?.fde_for_address(&section, &bases, code, EhFrame::cie_from_offset).ok()?;
        Some(Self { section, bases, entry })
    }

    /// The addresses of the function's code.
    pub fn function(&self) -> Range<u64> {
        self.entry.initial_address()..self.entry.end_address()
    }

    /// The register and the offset that give the canonical frame address at `code`.
    pub fn address_rule(&self, code: u64) -> Option<(gimli::Register, i64)> {
        let mut context = UnwindContext::new();
        match self.entry.unwind_info_for_address(&self.section, &self.bases, &mut context, code).ok()?.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Some((*register, *offset)),
            CfaRule::Expression(_) => None,
        }
    }
}
