//! The memory that one context's twins share with the host: their mailbox, and the table of blocks.
//!
//! Both lie in pinned memory of our own, which stays readable after a fault. A twin that looks up many addresses gets
//! a copy of the table on the device, made on its stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cutrace_kernels::{Mailbox, Table};

use super::blocks;
use crate::cuda::driver;
use crate::cuda::state::State;
use crate::cuda::types::{Handle, OUT_OF_MEMORY, Status};
use crate::cuda::zones::protocol::TIMELINES;
use crate::sys::memory::Mapping;

const TABLE_BYTES: usize = 2 << 20;
const TABLE_OFFSET: usize = size_of::<Mailbox>().next_multiple_of(4096);

pub struct Exchange {
    host: Arc<Mapping>,
    host_on_device: u64,
    pub device_table: Option<u64>,
    published: Option<((u64, usize), Arc<Table>)>,
    /// Whether each timeline has been given a copy of what is published.
    is_copied: [bool; TIMELINES],
}

/// The table for one launch.
pub struct Publication {
    pub table: Arc<Table>,
    /// Where the twin finds it.
    pub address: u64,
    /// Where it must be copied from before the launch, if at all.
    copy_from: Option<Arc<Mapping>>,
}

impl Exchange {
    /// Sets up in the current context. What it takes there goes away with the context.
    pub fn create() -> Result<Self, Status> {
        let host = Mapping::scratch(TABLE_OFFSET + TABLE_BYTES).or(Err(OUT_OF_MEMORY))?;
        let start = host.start() as u64;
        // SAFETY: the mapping is dropped only after the context has ended, and is used only through atomics.
        unsafe { driver::register(start as *mut u8, TABLE_OFFSET + TABLE_BYTES) }?;
        let host_on_device = driver::device_alias(start, 0).unwrap_or(start);
        Ok(Self {
            host: Arc::new(host),
            host_on_device,
            device_table: None,
            published: None,
            is_copied: [false; TIMELINES],
        })
    }

    pub fn allocate_device_table() -> Option<u64> {
        driver::allocate(TABLE_BYTES as u64).ok()
    }

    pub fn mailbox(&self) -> &Mailbox {
        // SAFETY: the mapping starts with room for a mailbox, which is all atomics and valid as zeros.
        unsafe { &*(self.host.start() as *const Mailbox) }
    }

    fn table_words(&self) -> &[AtomicU64] {
        // SAFETY: the rest of the mapping, which is aligned, and which the host touches only through these atomics.
        unsafe { std::slice::from_raw_parts((self.host.start() + TABLE_OFFSET) as *const AtomicU64, TABLE_BYTES / 8) }
    }

    /// Brings the table up to date. Without a `timeline`, a copy is always due.
    pub fn publish(&mut self, state: &State, on_device: bool, timeline: Option<usize>) -> Publication {
        let version = blocks::version(state);
        let table = match &self.published {
            Some((published, table)) if *published == version => table.clone(),
            _ => self.rewrite(state, version),
        };
        let in_host = self.host_on_device + TABLE_OFFSET as u64;
        let Some(address) = self.device_table.filter(|_| on_device) else {
            return Publication { table, address: in_host, copy_from: None };
        };
        let is_copied = timeline.is_some_and(|timeline| std::mem::replace(&mut self.is_copied[timeline], true));
        Publication { table, address, copy_from: Some(self.host.clone()).filter(|_| !is_copied) }
    }

    fn rewrite(&mut self, state: &State, version: (u64, usize)) -> Arc<Table> {
        let table = Arc::new(Table::new(self.host_on_device, blocks::list(state), TABLE_BYTES));
        for (place, word) in self.table_words().iter().zip(table.words()) {
            place.store(*word, Relaxed);
        }
        (self.published, self.is_copied) = (Some((version, table.clone())), [false; TIMELINES]);
        table
    }

    /// After a copy that was due has failed.
    pub fn forget_copies(&mut self) {
        self.is_copied = [false; TIMELINES];
    }
}

impl Publication {
    /// Queues the copy, if one is due. Its source is pinned, so this does not wait.
    pub fn deliver(&self, stream: Handle) -> Result<(), Status> {
        let bytes = size_of_val(self.table.words()) as u64;
        let Some(host) = &self.copy_from else { return Ok(()) };
        // SAFETY: the table fits into the mapping, which lasts as long as the stream's context.
        unsafe { driver::upload(self.address, (host.start() + TABLE_OFFSET) as *const u8, bytes, stream) }
    }
}
