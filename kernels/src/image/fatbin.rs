//! Fat binaries: a header of 16 bytes, then entries that each have a header and a cubin or PTX.
//!
//! ```text
//! entry   0 kind    4 header's bytes    8 payload's bytes    16 compressed bytes
//!        28 architecture    40 flags    56 bytes when decompressed
//! ```

use std::borrow::Cow;

use super::{LARGEST_PTX, unit_of_text, units_of_cubin};
use crate::bytes::{u16_at, u32_at, u64_at};
use crate::elf::Elf;
use crate::error::{Error, Result, within};
use crate::ptx::Unit;

pub const MAGIC: u32 = 0xba55_ed50;
const DAMAGED: Error = Error::Malformed("fat binary");
const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// `sm_90a`: for this architecture alone.
const SPECIFIC: u64 = 0x10_0000;
/// `sm_100f`: for this major version alone.
const FAMILY: u64 = 0x20_0000;

struct Entry<'a> {
    kind: u16,
    architecture: u32,
    flags: u64,
    payload: &'a [u8],
    compressed_bytes: usize,
    full_bytes: u64,
}

pub fn length(head: &[u8]) -> Option<u64> {
    u64_at(head, 8)?.checked_add(u16_at(head, 6)?.into())
}

/// The PTX of the code that the driver would choose: a cubin if one fits, or else the newest PTX.
pub fn units(image: &[u8], device: u32) -> Result<Vec<Unit>> {
    let entries = entries(image).ok_or(DAMAGED)?;
    let fitting = |kind| entries.iter().filter(move |entry| entry.kind == kind && entry.runs_on(device));
    let texts_of = |rank| {
        let chosen = || fitting(PTX).filter(move |entry| entry.rank() == rank);
        within("PTX", chosen().map(|entry| entry.full_bytes).fold(0, u64::saturating_add), LARGEST_PTX)?;
        chosen().map(|entry| unit_of_text(&entry.contents()?)).collect::<Result<Vec<_>>>()
    };
    let Some(cubin) = fitting(CUBIN).max_by_key(|entry| entry.rank()) else {
        return texts_of(fitting(PTX).map(Entry::rank).max().ok_or(Error::NoPtx)?);
    };
    let units = texts_of(cubin.rank())?;
    if !units.is_empty() {
        return Ok(units);
    }
    let contents = cubin.contents()?;
    let source = Elf::parse(&contents).and_then(|cubin| cubin.virtual_architecture());
    let mut units = texts_of((source.unwrap_or(0), cubin.rank().1))?;
    if units.is_empty() {
        units = units_of_cubin(&contents)?;
    }
    if units.is_empty() && fitting(PTX).next().is_some() {
        return Err(Error::OtherArchitecture(cubin.architecture));
    }
    Ok(units)
}

fn entries(image: &[u8]) -> Option<Vec<Entry<'_>>> {
    let mut rest = image.get(u16_at(image, 6)?.into()..usize::try_from(length(image)?).ok()?)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let header = rest.split_off(..u32_at(rest, 4)? as usize)?;
        entries.push(Entry {
            kind: u16_at(header, 0)?,
            architecture: u32_at(header, 28)?,
            flags: u64_at(header, 40)?,
            payload: rest.split_off(..usize::try_from(u64_at(header, 8)?).ok()?)?,
            compressed_bytes: u32_at(header, 16)? as usize,
            full_bytes: u64_at(header, 56)?,
        });
    }
    Some(entries)
}

impl<'a> Entry<'a> {
    fn runs_on(&self, device: u32) -> bool {
        if self.flags & SPECIFIC != 0 {
            return self.architecture == device;
        }
        let needs_same_major = self.kind == CUBIN || self.flags & FAMILY != 0;
        self.architecture <= device && (!needs_same_major || self.architecture / 10 == device / 10)
    }

    fn rank(&self) -> (u32, u8) {
        let specificity = match self.flags {
            flags if flags & SPECIFIC != 0 => 2,
            flags if flags & FAMILY != 0 => 1,
            _ => 0,
        };
        (self.architecture, specificity)
    }

    fn contents(&self) -> Result<Cow<'a, [u8]>> {
        if self.flags & (LZ4 | ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let packed = self.payload.get(..self.compressed_bytes).ok_or(DAMAGED)?;
        let mut full = vec![0; within("code", self.full_bytes, LARGEST_PTX)?];
        let length = match self.flags & LZ4 {
            0 => ruzstd::decoding::FrameDecoder::new().decode_all(packed, &mut full).ok(),
            _ => lz4_flex::block::decompress_into(packed, &mut full).ok(),
        };
        full.truncate(length.ok_or(DAMAGED)?);
        Ok(full.into())
    }
}
