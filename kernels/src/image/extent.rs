//! The length of an image, for the driver calls that take only a pointer.

use super::{LARGEST_IMAGE, LARGEST_PTX, fatbin};
use crate::bytes::{u16_at, u32_at, u64_at};
use crate::elf;
use crate::error::{Error, Result, within};

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const LINKED_WRAPPER: u32 = 2;
const SECTION_HEADER_BYTES: usize = 64;
const NO_BITS: u32 = 8;
const WRITABLE: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The image has this many bytes.
    Bytes(usize),
    /// The runtime's wrapper. Measure again at the address `image`.
    Wrapper {
        image: u64,
        /// With `-rdc`, the image has no PTX. This is then the address of a list of the addresses of the fat
        /// binaries that were linked into it, which ends with a zero.
        linked_from: Option<u64>,
    },
}

/// `read` fills the buffer from an offset in the image, and returns how many bytes were readable.
/// It is never asked for more than a page, and may be asked for bytes past the image's end.
pub fn measure(mut read: impl FnMut(usize, &mut [u8]) -> usize) -> Result<Extent> {
    let mut buffer = [0; 64];
    let count = read(0, &mut buffer);
    let head = buffer.get(..count).unwrap_or(&buffer);
    let length = match u32_at(head, 0) {
        Some(WRAPPER_MAGIC) => return wrapper(head).ok_or(Error::Malformed("fat binary")),
        Some(fatbin::MAGIC) => fatbin::length(head).ok_or(Error::Malformed("fat binary"))?,
        _ if head.starts_with(elf::MAGIC) => cubin_length(head, &mut read).ok_or(Error::Malformed("cubin"))?,
        _ => text_length(&mut read)?,
    };
    within("module", length, LARGEST_IMAGE).map(Extent::Bytes)
}

fn wrapper(head: &[u8]) -> Option<Extent> {
    let is_linked = u32_at(head, 4)? == LINKED_WRAPPER;
    Some(Extent::Wrapper {
        image: u64_at(head, 8)?,
        linked_from: u64_at(head, 16).filter(|list| is_linked && *list != 0),
    })
}

/// An ELF file does not state its length: it ends with the last of its tables and sections.
fn cubin_length(head: &[u8], read: &mut impl FnMut(usize, &mut [u8]) -> usize) -> Option<u64> {
    let (segments, sections) = (u64_at(head, 32)?, u64_at(head, 40)?);
    let mut header_of = |index: u64| {
        let offset = sections.checked_add(index.checked_mul(SECTION_HEADER_BYTES as u64)?)?;
        let mut header = [0; SECTION_HEADER_BYTES];
        let offset = within("module", offset, LARGEST_IMAGE).ok()?;
        (read(offset, &mut header) == SECTION_HEADER_BYTES).then_some(header)
    };
    let count = match u16_at(head, 60)? {
        0 => u64_at(&header_of(0)?, 32).filter(|count| *count < 1 << 20)?,
        count => count.into(),
    };
    let segment_bytes = u64::from(u16_at(head, 54)?).checked_mul(u16_at(head, 56)?.into())?;
    let mut end = sections.checked_add(count.checked_mul(SECTION_HEADER_BYTES as u64)?)?;
    end = end.max(segments.checked_add(segment_bytes)?);
    for index in 1..count {
        let header = header_of(index)?;
        // Shared and uninitialised memory take no room, and have types of NVIDIA's own in relocatable code.
        if u32_at(&header, 4)? != NO_BITS && u64_at(&header, 8)? & WRITABLE == 0 {
            end = end.max(u64_at(&header, 24)?.checked_add(u64_at(&header, 32)?)?);
        }
    }
    Some(end)
}

fn text_length(read: &mut impl FnMut(usize, &mut [u8]) -> usize) -> Result<u64> {
    let mut page = vec![0; 4096];
    let mut length = 0;
    while length <= LARGEST_PTX {
        let count = read(length, &mut page);
        let part = page.get(..count).filter(|part| !part.is_empty()).ok_or(Error::Malformed("PTX"))?;
        if let Some(end) = part.iter().position(|byte| *byte == 0) {
            return Ok(length.saturating_add(end) as u64);
        }
        length = length.saturating_add(count);
    }
    Err(Error::TooLarge { what: "PTX", limit: LARGEST_PTX })
}
