//! The checker kernel and the memory that it works with, in one context.

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::protocol::*;
use super::staging::{CELL_BYTES, CELLS};
use crate::cuda::driver;
use crate::cuda::memory::block::LARGE_GRANULE;
use crate::cuda::types::{Handle, NOT_SUPPORTED, OUT_OF_MEMORY, REGISTER_MAPPED, STREAM_NON_BLOCKING, Status};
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
const PATTERN_OFFSET: usize = size_of::<Mailbox>();
const CELLS_OFFSET: usize = PATTERN_OFFSET + LONGEST_TAIL as usize;
const HOST_BYTES: usize = (CELLS_OFFSET + CELLS * CELL_BYTES).next_multiple_of(4096);

pub struct DeviceChecker {
    /// Absent under a profiler that sees every module, and where the driver cannot compile PTX.
    pub function: Option<Handle>,
    pub stream: Handle,
    pub table: u64,
    /// The mailbox, a stretch of the pattern and the staging cells. It is our own mapping, so it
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
        let function = with_kernel.then(|| driver::load_function(PTX, c"cutrace_check").ok()).flatten();
        let host = Mapping::scratch(HOST_BYTES).map_err(|_| OUT_OF_MEMORY)?;
        let start = host.start() as u64;
        fill_on_host(start + PATTERN_OFFSET as u64..start + CELLS_OFFSET as u64);
        driver::register(start, HOST_BYTES as u64, REGISTER_MAPPED)?;
        let host_on_device = driver::device_alias(start, 0).unwrap_or(start);
        Ok(Self { function, stream, table, host, host_on_device })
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
        let function = self.function.ok_or(NOT_SUPPORTED)?;
        let header =
            Header { table: self.table, board: self.table + TABLE_BYTES, mailbox: self.host_on_device, ..header };
        let mut parameters = Parameters::default();
        loop {
            let (count, is_last) = (orders.len().min(ORDERS) as u32, orders.len() <= ORDERS);
            parameters.orders.iter_mut().zip(&mut orders).for_each(|(room, order)| *room = order);
            let (entries, flags) = if is_last { (header.entries, header.flags | LAST_PART) } else { (0, 0) };
            parameters.header = Header { orders: count, entries, flags, ..header };
            let warps = (count + entries).max(1);
            driver::launch(
                function,
                warps.div_ceil(WARPS_PER_BLOCK),
                warps.min(WARPS_PER_BLOCK) * WARP,
                stream,
                &parameters,
            )?;
            if is_last {
                return Ok(());
            }
        }
    }

    pub fn clear_table(&self) -> Result<(), Status> {
        driver::set_bytes(self.table, 0, TABLE_BYTES, self.stream)
    }

    /// Marks a ticket as done without a kernel.
    pub fn mark(&self, stream: Handle, timeline: usize, ticket: u64) -> Result<(), Status> {
        driver::write_word(stream, self.host_on_device + 8 * timeline as u64, ticket, 0)
    }

    pub fn pattern(&self) -> u64 {
        (self.host.start() + PATTERN_OFFSET) as u64
    }

    pub fn cell_address(&self, cell: usize) -> u64 {
        (self.host.start() + CELLS_OFFSET + cell * CELL_BYTES) as u64
    }

    /// A cell that no copy is on its way to.
    pub fn cell(&self, cell: usize) -> &[u8] {
        // SAFETY: within the mapping, and the device has finished with it.
        unsafe { std::slice::from_raw_parts(self.cell_address(cell) as *const u8, CELL_BYTES) }
    }
}

/// Fills a zone of a block that the CPU can reach and that the program has not been given yet.
pub fn fill_on_host(span: std::ops::Range<u64>) {
    if !span.is_empty() {
        // SAFETY: the callers pass only padding that cutrace asked for.
        unsafe { std::ptr::write_bytes(span.start as *mut u8, PATTERN, (span.end - span.start) as usize) };
    }
}
