//! The checker kernel and the memory that it works with, in one context.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::protocol::*;
use super::staging::{CELL_BYTES, CELLS};
use crate::cuda::driver;
use crate::cuda::memory::block::LARGE_GRANULE;
use crate::cuda::types::{Handle, NOT_SUPPORTED, OUT_OF_MEMORY, STREAM_NON_BLOCKING, Status};
use crate::sys::memory::Mapping;

const PTX: &CStr = match CStr::from_bytes_with_nul(concat!(include_str!("checker.ptx"), "\0").as_bytes()) {
    Ok(text) => text,
    Err(_) => panic!("PTX is text"),
};
const WARP: u32 = 32;
const WARPS_PER_BLOCK: u32 = 8;

const TABLE_BYTES: u64 = ENTRIES as u64 * ENTRY_BYTES;
/// The table, the board, and an apron at the very end.
pub const DEVICE_BYTES: u64 = (TABLE_BYTES + BOARD_BYTES + FRONT_BYTES).next_multiple_of(LARGE_GRANULE);
const MARKS_OFFSET: usize = size_of::<Mailbox>();
const PATTERN_OFFSET: usize = MARKS_OFFSET + MARKS * size_of::<u64>();
const CELLS_OFFSET: usize = PATTERN_OFFSET + LONGEST_TAIL as usize;
const HOST_BYTES: usize = (CELLS_OFFSET + CELLS * CELL_BYTES).next_multiple_of(4096);

pub struct DeviceChecker {
    /// The checker and the witness. They are absent under a profiler that sees every module, and where the
    /// driver cannot compile PTX.
    kernels: Option<[Handle; 2]>,
    pub stream: Handle,
    pub table: u64,
    /// The mailbox, the marks, a stretch of the pattern and the staging cells. It is our own mapping, so it
    /// stays readable whatever becomes of the context.
    host: Mapping,
    host_on_device: u64,
}

impl DeviceChecker {
    /// Sets up in the current context. What it takes there goes away with the context.
    pub fn create(with_kernel: bool) -> Result<Self, Status> {
        let stream = driver::create_stream(STREAM_NON_BLOCKING)?;
        let table = driver::allocate(DEVICE_BYTES)?;
        driver::set_bytes(table, 0, TABLE_BYTES + BOARD_BYTES, stream)?;
        driver::synchronize(stream)?;
        let names = [c"cutrace_check", c"cutrace_witness"];
        let kernels = if with_kernel { driver::load_functions(PTX, names).ok() } else { None };
        let host = Mapping::scratch(HOST_BYTES).map_err(|_| OUT_OF_MEMORY)?;
        let start = host.start() as *mut u8;
        // SAFETY: the stretch lies within the new mapping, which nothing else knows of yet.
        unsafe { start.add(PATTERN_OFFSET).write_bytes(PATTERN, LONGEST_TAIL as usize) };
        // SAFETY: a checker is kept until its context has ended, and reads the mapping as memory that may change.
        unsafe { driver::register(start, HOST_BYTES) }?;
        let host_on_device = driver::device_alias(start as u64, 0).unwrap_or(start as u64);
        Ok(Self { kernels, stream, table, host, host_on_device })
    }

    pub fn has_kernels(&self) -> bool {
        self.kernels.is_some()
    }

    fn mailbox(&self) -> &Mailbox {
        // SAFETY: the mapping starts with a mailbox, which is all atomics and valid as zeros.
        unsafe { &*(self.host.start() as *const Mailbox) }
    }

    /// The timeline's last finished ticket.
    pub fn done(&self, timeline: usize) -> u64 {
        self.mailbox().done[timeline].load(Acquire)
    }

    pub fn take_reports(&self) -> impl Iterator<Item = Damage> {
        let mailbox = self.mailbox();
        std::iter::from_fn(move || {
            let number = mailbox.consumed.load(Relaxed);
            let report = &mailbox.reports[number as usize % REPORTS];
            if report.ready.load(Acquire) != number + 1 {
                return None;
            }
            let timeline_and_zone = report.timeline_and_zone.load(Relaxed) as usize;
            let damage = Damage {
                generation: report.generation.load(Relaxed),
                start: report.start.load(Relaxed),
                zone: Zone::ALL[(timeline_and_zone >> 32) % Zone::ALL.len()],
                low: report.low.load(Relaxed),
                high: report.high.load(Relaxed),
                checksum: report.checksum.load(Relaxed) as u32,
                timeline: timeline_and_zone % TIMELINES,
                ticket: report.ticket.load(Relaxed),
                done: report.done.iter().map(|done| done.load(Relaxed)).collect(),
                done_is_exact: true,
            };
            mailbox.consumed.store(number + 1, Release);
            Some(damage)
        })
    }

    /// Has the kernel carry out the orders, sweep `header.entries` entries and mark the ticket as done.
    pub fn launch(
        &self,
        stream: Handle,
        header: Header,
        mut orders: impl ExactSizeIterator<Item = Order>,
    ) -> Result<(), Status> {
        let [function, _] = self.kernels.ok_or(NOT_SUPPORTED)?;
        let header =
            Header { table: self.table, board: self.table + TABLE_BYTES, mailbox: self.host_on_device, ..header };
        let mut parameters = Parameters::default();
        loop {
            let (count, is_last) = (orders.len().min(ORDERS) as u32, orders.len() <= ORDERS);
            parameters.orders.iter_mut().zip(&mut orders).for_each(|(room, order)| *room = order);
            let (entries, flags) = if is_last { (header.entries, header.flags | LAST_PART) } else { (0, 0) };
            parameters.header = Header { orders: count, entries, flags, ..header };
            let warps = (count + entries).max(1);
            let (blocks, threads) = (warps.div_ceil(WARPS_PER_BLOCK), warps.min(WARPS_PER_BLOCK) * WARP);
            // SAFETY: `cutrace_check` takes one `struct Parameters`.
            unsafe { driver::launch(function, blocks, threads, stream, &parameters) }?;
            if is_last {
                return Ok(());
            }
        }
    }

    pub fn clear_table(&self) -> Result<(), Status> {
        driver::set_bytes(self.table, 0, TABLE_BYTES, self.stream)
    }

    /// Ends a ticket without a kernel.
    pub fn end_ticket(&self, stream: Handle, timeline: usize, ticket: u64) -> Result<(), Status> {
        driver::write_word(stream, self.host_on_device + (timeline % TIMELINES * size_of::<u64>()) as u64, ticket, 0)
    }

    /// Queues a copy of the pattern into a zone.
    pub fn fill(&self, zone: Range<u64>, stream: Handle) -> Result<(), Status> {
        let size = (zone.end - zone.start).min(LONGEST_TAIL);
        // SAFETY: the mapping has that much of the pattern, and outlives the context with its streams.
        unsafe { driver::upload(zone.start, self.host_pointer(PATTERN_OFFSET), size, stream) }
    }

    /// Queues a copy of a zone to `offset` in a cell.
    pub fn fetch(&self, zone: Range<u64>, cell: usize, offset: u64, stream: Handle) -> Result<(), Status> {
        let size = zone.end - zone.start;
        assert!(offset + size <= CELL_BYTES as u64);
        // SAFETY: the bytes lie within the cell, to which there is no reference, and which outlives the context.
        unsafe { driver::download(self.cell_start(cell).wrapping_add(offset as usize), zone.start, size, stream) }
    }

    /// Copies out a cell that no copy is on its way to.
    pub fn read_cell(&self, cell: usize, bytes: &mut Vec<u8>) {
        bytes.resize(CELL_BYTES, 0);
        // SAFETY: both have a cell's size, and any content is valid as bytes.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(self.cell_start(cell), CELL_BYTES) };
    }

    fn cell_start(&self, cell: usize) -> *mut u8 {
        assert!(cell < CELLS);
        self.host_pointer(CELLS_OFFSET + cell * CELL_BYTES)
    }

    fn host_pointer(&self, offset: usize) -> *mut u8 {
        (self.host.start() + offset) as *mut u8
    }

    /// The word of a [`Mark`](crate::cuda::pending::marks::Mark).
    pub fn mark_word(&self, index: usize) -> u64 {
        // SAFETY: the mapping has the words there, and the host only ever reads them.
        let words = unsafe { &*self.host_pointer(MARKS_OFFSET).cast::<[AtomicU64; MARKS]>() };
        words[index].load(Acquire)
    }

    /// Where the device finds that word.
    pub fn mark_address(&self, index: usize) -> u64 {
        self.host_on_device + (MARKS_OFFSET + index % MARKS * size_of::<u64>()) as u64
    }

    pub fn ask_witness(&self, question: Question, stream: Handle) -> Result<(), Status> {
        let [_, witness] = self.kernels.ok_or(NOT_SUPPORTED)?;
        // SAFETY: `cutrace_witness` takes one `struct Question`.
        unsafe { driver::launch(witness, 1, 1, stream, &question) }
    }
}
