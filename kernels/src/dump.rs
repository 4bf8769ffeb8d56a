//! The driver's core dump: an ELF file whose sections are tables, as NVIDIA's `cudacoredump.h` describes them.
//!
//! Each table's header names the table above it (`sh_link`) and the row there that it belongs to (`sh_info`):
//!
//! ```text
//! devices ── multiprocessors ── blocks ── warps ── threads ── return addresses
//!        ├── grids
//!        └── contexts ── modules ── cubin
//! ```

use crate::bytes::{triple_at, u32_at, u64_at};
use crate::elf::{Elf, Section};
use crate::error::{Error, Result};
use crate::lines::{Frame, frames_at_address, function_at_address};

const RELOCATED_CUBIN: u32 = 0x8000_0007;
const RETURN_ADDRESSES: u32 = 0x8000_0008;
const MULTIPROCESSORS: u32 = 0x8000_000b;
const GRIDS: u32 = 0x8000_000c;
const THREADS: u32 = 0x8000_000f;
const ASSERTION: u32 = 12;
const MOST_CALLERS: usize = 32;
const INSTRUCTION_BYTES: u64 = 16;

/// A `CUDBGException_t`. It prints as the words for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exception(pub u32);

impl std::fmt::Display for Exception {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self.0 {
            0 => "trap",
            1 | 10 | 14 => "illegal address",
            2 | 3 | 9 => "stack overflow",
            4 => "illegal instruction",
            5 => "shared or local address out of range",
            6 | 11 => "misaligned address",
            7 => "address in the wrong memory space",
            8 => "invalid program counter",
            ASSERTION => "failed assertion",
            15 | 16 => "atomic operation that this memory does not support",
            17 => "cluster address out of range",
            18 => "access to a block of the cluster that is not running",
            19 => "damaged stack",
            other => return write!(out, "exception {other}"),
        })
    }
}

impl Exception {
    pub const FAILED_ASSERTION: Self = Self(12);
}

/// What stopped the device.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    pub exception: Exception,
    /// Mangled, or empty if the dump has no cubin for it.
    pub kernel: String,
    /// The launch's dimensions, or zeros if unknown.
    pub grid_size: [u32; 3],
    pub block_size: [u32; 3],
    /// Unknown if the warp had ended by the time that the device stopped.
    pub block: Option<[u32; 3]>,
    /// The hardware blames a warp for most faults, and this is then its first active thread.
    pub thread: Option<[u32; 3]>,
    pub code_address: u64,
    /// From the start of the innermost function that was not inlined.
    pub code_offset: Option<u64>,
    pub frames: Vec<Frame>,
}

/// One row of a table.
#[derive(Clone, Copy)]
struct Row<'a> {
    table: Section<'a>,
    index: usize,
    bytes: &'a [u8],
}

struct Dump<'a>(Elf<'a>);

impl Fault {
    /// Only the tables and one cubin are touched, so `dump` may well be a mapping of a large file.
    pub fn read(dump: &[u8]) -> Result<Self> {
        let dump = Dump(Elf::parse(dump).ok_or(Error::Malformed("core dump"))?);
        dump.fault_of_thread().or_else(|| dump.fault_of_multiprocessor()).ok_or(Error::Malformed("core dump"))
    }
}

impl<'a> Dump<'a> {
    fn rows(&self, kind: u32) -> impl Iterator<Item = Row<'a>> {
        let tables = self.0.sections().filter(move |section| section.kind == kind);
        tables.flat_map(|table| table.entries().enumerate().map(move |(index, bytes)| Row { table, index, bytes }))
    }

    fn parent(&self, row: &Row) -> Option<Row<'a>> {
        let table = self.0.section(row.table.link)?;
        Some(Row { table, index: row.table.info, bytes: table.entry(row.table.info)? })
    }

    fn fault_of_thread(&self) -> Option<Fault> {
        let exception = |thread: &Row| u32_at(thread.bytes, 32).filter(|exception| *exception != 0);
        let error_address = |warp: &Row| u64_at(warp.bytes, 0).filter(|_| u32_at(warp.bytes, 24) != Some(0));
        let is_stopped = |warp: Row| error_address(&warp).is_some() || u32_at(warp.bytes, 20) != Some(0);
        let thread = self.rows(THREADS).find(|thread| exception(thread).is_some());
        let thread =
            thread.or_else(|| self.rows(THREADS).find(|thread| self.parent(thread).is_some_and(is_stopped)))?;
        let warp = self.parent(&thread)?;
        let block = self.parent(&warp)?;
        let device = self.parent(&block)?.table.info;
        let grid =
            self.rows(GRIDS).find(|grid| grid.table.info == device && u64_at(grid.bytes, 0) == u64_at(block.bytes, 0));
        // A thread stops after its trap, or after the call that reports its assertion.
        let overshoot = if matches!(exception(&thread), None | Some(ASSERTION)) { INSTRUCTION_BYTES } else { 0 };
        let address = error_address(&warp).or(u64_at(thread.bytes, 0))?.checked_sub(overshoot)?;
        let mut fault = self.fault(exception(&thread).unwrap_or(0), address, grid);
        (fault.block, fault.thread) = (triple_at(block.bytes, 8), triple_at(thread.bytes, 20));
        let is_own = |row: &Row| (row.table.link, row.table.info) == (thread.table.index, thread.index);
        for caller in self.rows(RETURN_ADDRESSES).filter(is_own).take(MOST_CALLERS) {
            let call = u64_at(caller.bytes, 8)?.saturating_sub(INSTRUCTION_BYTES);
            fault.frames.extend(self.cubin_at(call).iter().flat_map(|cubin| frames_at_address(cubin, call)));
        }
        Some(fault)
    }

    /// A store faults after its warp has gone on, and perhaps ended.
    fn fault_of_multiprocessor(&self) -> Option<Fault> {
        let processor = self.rows(MULTIPROCESSORS).find(|row| u32_at(row.bytes, 8).is_some_and(|code| code != 0))?;
        let address = u64_at(processor.bytes, 16).filter(|_| u32_at(processor.bytes, 12) != Some(0));
        let entry = |grid: &Row| u64_at(grid.bytes, 24).filter(|entry| address.is_none_or(|address| *entry <= address));
        let grid = self.rows(GRIDS).filter(|grid| entry(grid).is_some()).max_by_key(entry);
        Some(self.fault(u32_at(processor.bytes, 8)?, address.unwrap_or(0), grid))
    }

    fn fault(&self, exception: u32, address: u64, grid: Option<Row>) -> Fault {
        let cubin = self.cubin_at(address);
        let frames = cubin.as_ref().map(|cubin| frames_at_address(cubin, address)).unwrap_or_default();
        let entry = grid.and_then(|grid| u64_at(grid.bytes, 24));
        let kernel = entry.and_then(|entry| function_at_address(&self.cubin_at(entry)?, entry)).map(|(name, _)| name);
        Fault {
            exception: Exception(exception),
            kernel: kernel.or_else(|| Some(frames.last()?.function.clone())).unwrap_or_default(),
            grid_size: grid.and_then(|grid| triple_at(grid.bytes, 72)).unwrap_or_default(),
            block_size: grid.and_then(|grid| triple_at(grid.bytes, 84)).unwrap_or_default(),
            block: None,
            thread: None,
            code_address: address,
            code_offset: cubin.and_then(|cubin| function_at_address(&cubin, address)).map(|(_, offset)| offset),
            frames,
        }
    }

    fn cubin_at(&self, address: u64) -> Option<Elf<'a>> {
        let sections = self.0.sections().filter(|section| section.kind == RELOCATED_CUBIN && address != 0);
        sections
            .filter_map(|section| Elf::parse(section.data))
            .find(|cubin| function_at_address(cubin, address).is_some())
    }
}
