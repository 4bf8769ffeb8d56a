//! The memory of one claimed slot. Having the value is what gives the right to write there.
//!
//! A holder writes only to pages that it has secured, or else a full disk raises SIGBUS.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, fence};

use cutrace_format::chunk::{self, CHUNK_BYTES, CHUNK_HEADER_BYTES, CONTENT_BYTES, ChunkHeader, Commit, Content};
use cutrace_format::record::COUNT_OFFSET;

use crate::sys::memory;

pub struct ChunkSlot {
    address: NonZero<usize>,
    index: u32,
}

impl ChunkSlot {
    /// # Safety
    /// `address` starts a page, and [`CHUNK_BYTES`] from there stay mapped. Nothing else in this process uses them
    /// until the value is gone.
    pub(super) unsafe fn new(address: NonZero<usize>, index: u32) -> Self {
        Self { address, index }
    }

    /// Its place in the ring.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The addresses of these offsets, as far as they lie in the slot.
    pub(super) fn addresses(&self, offsets: Range<usize>) -> Range<usize> {
        self.address.get() + offsets.start.min(CHUNK_BYTES)..self.address.get() + offsets.end.min(CHUNK_BYTES)
    }

    #[inline(always)]
    fn at<T>(&self, offset: usize) -> *mut T {
        (self.address.get() + offset) as *mut T
    }

    /// Starts a chunk. At every moment the slot holds the old chunk whole, no chunk, or the new one.
    pub fn open(&mut self, header: &ChunkHeader) {
        const MAGIC_BYTES: usize = chunk::CHUNK_MAGIC.len();
        let rest = &header.to_bytes()[MAGIC_BYTES..];
        // SAFETY: the slot's first word, which starts a page.
        let magic = unsafe { AtomicU32::from_ptr(self.at(0)) };
        magic.store(0, Relaxed);
        fence(Release);
        // SAFETY: the rest of the slot's header, to which no reference outlives a method.
        unsafe { self.at::<u8>(MAGIC_BYTES).copy_from(rest.as_ptr(), rest.len()) };
        magic.store(u32::from_ne_bytes(chunk::CHUNK_MAGIC), Release);
    }

    #[inline(always)]
    pub fn content(&mut self) -> &mut Content {
        // SAFETY: it fills the rest of the slot, and `self` is borrowed for as long. Other processes only read it.
        unsafe { &mut *self.at(CHUNK_HEADER_BYTES) }
    }

    #[inline(always)]
    pub fn publish(&mut self, commit: Commit) {
        // SAFETY: a word of the slot's header, at a multiple of eight.
        unsafe { AtomicU64::from_ptr(self.at(chunk::COMMIT_OFFSET)) }.store(commit.0, Release);
    }

    pub fn seal(&mut self, checksum: u32) {
        // SAFETY: fields of the slot's header, each at a multiple of its size.
        unsafe {
            AtomicU32::from_ptr(self.at(chunk::CHECKSUM_OFFSET)).store(checksum, Relaxed);
            AtomicU8::from_ptr(self.at(chunk::SEALED_OFFSET)).store(1, Release);
        }
    }

    /// Takes the pages out of the process's resident size.
    pub fn evict(&mut self) {
        // SAFETY: the file keeps the content, and no reference into it exists meanwhile.
        let _ = unsafe { memory::advise(self.addresses(0..CHUNK_BYTES), libc::MADV_DONTNEED) };
    }
}

/// A slot whose records are never written again, so that other threads can raise their counts meanwhile.
pub struct RecordSlot {
    slot: ChunkSlot,
    used: usize,
}

impl RecordSlot {
    pub fn open(mut slot: ChunkSlot, header: &ChunkHeader) -> Self {
        slot.open(header);
        Self { slot, used: 0 }
    }

    pub fn slot(&self) -> &ChunkSlot {
        &self.slot
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Appends a framed record, and returns the word in which an essential one has its count.
    pub fn append(&mut self, record: &[u8]) -> Option<&'static AtomicU64> {
        let (start, end) = (CHUNK_HEADER_BYTES + self.used, self.used + record.len());
        if end > CONTENT_BYTES || record.len() < COUNT_OFFSET + 8 || !record.len().is_multiple_of(8) {
            return None;
        }
        // SAFETY: the bytes lie in the slot, past every count that has been handed out.
        unsafe { self.slot.at::<u8>(start).copy_from(record.as_ptr(), record.len()) };
        self.used = end;
        self.slot.publish(Commit::new(end, 0, 0));
        // SAFETY: a word of the record, aligned as all lengths are. The slot is never given back, nor lent mutably.
        Some(unsafe { AtomicU64::from_ptr(self.slot.at(start + COUNT_OFFSET)) })
    }
}
