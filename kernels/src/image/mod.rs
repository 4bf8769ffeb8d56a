//! Finds the PTX in whatever a program hands to the driver: a fat binary, a cubin or text.

mod extent;
mod fatbin;

use std::ops::Range;
use std::sync::Arc;

pub use extent::{Extent, measure};

use crate::bytes::{text, u32_at, until_zero};
use crate::elf::{self, Elf};
use crate::error::{Error, Result, within};
use crate::lines::CubinText;
use crate::ptx::Unit;
use crate::twin::{self, Options, Twin};

const LARGEST_IMAGE: usize = 2047 << 20;
const LARGEST_PTX: usize = 256 << 20;
/// What else a linker is given: the IR of link-time optimisation, and archives.
const WITHOUT_PTX: [&[u8]; 2] = [b"\xedCN\x7f", b"!<arch>\n"];
const DEBUG_TEXT: &[u8] = b".nv_debug_ptx_txt";

/// A module's PTX, indexed by name. It keeps no reference to the image.
pub struct Module {
    /// One for each file that was linked into it.
    units: Vec<Arc<Unit>>,
}

impl Module {
    /// `device` is the compute capability: 90 for 9.0.
    pub fn find(image: &[u8], device: u32) -> Result<Self> {
        within("module", image.len() as u64, LARGEST_IMAGE)?;
        let units = if u32_at(image, 0) == Some(fatbin::MAGIC) {
            fatbin::units(image, device)?
        } else if image.starts_with(elf::MAGIC) {
            units_of_cubin(image)?
        } else if WITHOUT_PTX.iter().any(|magic| image.starts_with(magic)) {
            Vec::new()
        } else {
            vec![unit_of_text(image)?]
        };
        if units.is_empty() {
            return Err(Error::NoPtx);
        }
        Ok(Self { units: units.into_iter().map(Arc::new).collect() })
    }

    /// The kernels' mangled names.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.units.iter().flat_map(|unit| unit.kernels())
    }

    /// `variable` gives the addresses of a variable of the original module, as `cuModuleGetGlobal` does.
    /// They become part of the twin, which therefore serves one loaded module in one context.
    pub fn twin(
        &self,
        kernel: &str,
        options: Options,
        mut variable: impl FnMut(&str) -> Option<Range<u64>>,
    ) -> Result<Twin> {
        let unit = self.units.iter().find(|unit| unit.has_kernel(kernel)).ok_or(Error::NoSuchKernel)?;
        twin::write(unit, kernel, options, &mut variable)
    }
}

fn unit_of_text(bytes: &[u8]) -> Result<Unit> {
    let bytes = until_zero(bytes);
    within("PTX", bytes.len() as u64, LARGEST_PTX)?;
    Unit::index(text(bytes), None)
}

/// With line information a cubin holds its PTX, with a zero byte after each line.
fn units_of_cubin(bytes: &[u8]) -> Result<Vec<Unit>> {
    let cubin = Elf::parse(bytes).ok_or(Error::Malformed("cubin"))?;
    let sections: Vec<_> = cubin.sections().filter(|section| section.name.starts_with(DEBUG_TEXT)).collect();
    if sections.is_empty() {
        return Ok(Vec::new());
    }
    within("PTX", sections.iter().map(|section| section.data.len() as u64).fold(0, u64::saturating_add), LARGEST_PTX)?;
    let shared: Arc<[u8]> = bytes.into();
    let unit = |section: &elf::Section| {
        let lines: Vec<u8> = section.data.iter().map(|byte| if *byte == 0 { b'\n' } else { *byte }).collect();
        Unit::index(text(&lines), Some(CubinText { cubin: shared.clone(), section: text(section.name) }))
    };
    sections.iter().map(unit).collect()
}
