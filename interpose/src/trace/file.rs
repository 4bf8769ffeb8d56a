//! The trace file as this process has it mapped.
//!
//! No descriptor is kept. The file is mapped in windows that double in size, each made by having
//! `mremap` extend a second view of the last page of the one before.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use cutrace_format::chunk::{self, CHUNK_BYTES, CHUNK_HEADER_BYTES, ChunkHeader, Commit, Content};
use cutrace_format::header::{CONTROL_OFFSET, Header, MAGIC, PidNamespace, STATES_OFFSET};
use cutrace_format::record::Caveat;
use cutrace_format::ring::Ring;

use super::records::Logs;
use super::turnover::Turnover;
use crate::arch::{ARCHITECTURE, PAGE};
use crate::env::caveats;
use crate::sys::file::File;
use crate::sys::memory::{self, page_start};
use crate::sys::{self, Errno, stderr};

const FIRST_WINDOW_SLOTS: u32 = 8;
const WINDOWS: usize = 21;
/// Under an address-space limit, no window takes more than this part of it.
const SHARE_OF_ADDRESS_LIMIT: usize = 32;
/// Slots that are left at exit, for the destructors and threads that run on.
const SPARE_SLOTS: u32 = 3;

pub struct TraceFile {
    pub header: Header,
    pub path: Vec<u8>,
    pub logs: Logs,
    pub turnover: Turnover,
    start: usize,
    inode: u64,
    /// The address of each window's first slot, or 0.
    windows: [AtomicUsize; WINDOWS],
    out_of_space: AtomicBool,
}

fn first_slot_of(window: usize) -> u32 {
    FIRST_WINDOW_SLOTS * ((1 << window) - 1)
}

fn keep_private(range: Range<usize>) {
    for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP, libc::MADV_RANDOM] {
        // SAFETY: a child that is in the middle of a write gets a blank in its place; see `blank_out`.
        let _ = unsafe { memory::advise(range.clone(), advice) };
    }
}

impl TraceFile {
    pub fn map(file: &File, header: Header, path: Vec<u8>) -> sys::Result<Self> {
        let length = header.slot_offset(FIRST_WINDOW_SLOTS) as usize;
        let (inode, start) = (file.status()?.st_ino, file.map_shared(length)?);
        keep_private(start..start + length);
        if !memory::secure(start..start + PAGE) {
            // SAFETY: nobody has seen the mapping.
            unsafe { memory::unmap(start..start + length) };
            return Err(Errno(libc::ENOSPC));
        }
        let namespace = sys::file::read_link(PidNamespace::LINK).ok().and_then(|link| PidNamespace::from_link(&link));
        let bytes = header.to_live_bytes(ARCHITECTURE, namespace);
        // SAFETY: the page is secured. The magic goes last, so that a reader sees all of the header or none.
        unsafe {
            (start as *mut u8).add(MAGIC.len()).copy_from(bytes[MAGIC.len()..].as_ptr(), bytes.len() - MAGIC.len());
            AtomicU64::from_ptr(start as *mut u64).store(u64::from_ne_bytes(MAGIC), Release);
        }
        let windows = std::array::from_fn(|window| {
            AtomicUsize::new(if window == 0 { start + header.slot_offset(0) as usize } else { 0 })
        });
        Ok(Self {
            header,
            path,
            logs: Logs::new(),
            turnover: Turnover::new(&header),
            start,
            inode,
            windows,
            out_of_space: AtomicBool::new(false),
        })
    }

    pub fn ring(&self) -> Ring<'_> {
        // SAFETY: both lie before the first slot, and every process treats them as atomics.
        unsafe {
            let states = std::slice::from_raw_parts(
                (self.start + STATES_OFFSET) as *const AtomicU32,
                self.header.slots as usize,
            );
            Ring { control: &*((self.start + CONTROL_OFFSET) as *const _), states }
        }
    }

    pub fn is_collected(&self) -> bool {
        self.header.collector != 0
    }

    fn window(&self, window: usize) -> Option<usize> {
        let known = self.windows.get(window)?;
        if let address @ 1.. = known.load(Acquire) {
            return Some(address);
        }
        let length = (FIRST_WINDOW_SLOTS as usize * CHUNK_BYTES) << window;
        if sys::limit(libc::RLIMIT_AS).is_some_and(|limit| length > limit / SHARE_OF_ADDRESS_LIMIT) {
            return None;
        }
        let last_page = self.window(window - 1)? + length / 2 - PAGE;
        // SAFETY: an old length of zero moves nothing. The loser of a race unmaps a view that nobody has seen.
        unsafe {
            let view = memory::remap(last_page..last_page, PAGE + length, 0, 0).ok()?;
            let won = known.compare_exchange(0, view + PAGE, AcqRel, Acquire).is_ok();
            memory::unmap(view..view + if won { PAGE } else { PAGE + length });
        }
        Some(known.load(Acquire))
    }

    /// The slot's memory. Only the slot's owner may call this.
    pub fn slot(&self, index: u32) -> Option<ChunkSlot> {
        let window = (index / FIRST_WINDOW_SLOTS + 1).ilog2() as usize;
        let address = self.window(window)? + (index - first_slot_of(window)) as usize * CHUNK_BYTES;
        Some(ChunkSlot { address: NonZero::new(address)? })
    }

    /// Gives disk space to a new slot's state word and first page.
    pub fn secure_new(&self, index: u32) -> bool {
        let state = page_start(self.start + STATES_OFFSET + 4 * index as usize);
        (state == self.start || self.secure(state..state + PAGE))
            && self.slot(index).is_some_and(|slot| self.secure(slot.bytes(0..PAGE)))
    }

    pub fn secure(&self, range: Range<usize>) -> bool {
        memory::secure(range) || self.run_out_of_space()
    }

    /// Warns, once. Returns false.
    pub fn run_out_of_space(&self) -> bool {
        if !self.out_of_space.swap(true, Relaxed) {
            let path = stderr::printable(&self.path);
            stderr::warn(format_args!(
                "no more room for {path}; the checks carry on, and the trace keeps the newest events"
            ));
            caveats::note(Caveat::OutOfSpace);
        }
        false
    }

    pub fn is_out_of_space(&self) -> bool {
        self.out_of_space.load(Relaxed)
    }

    pub fn mappings(&self) -> impl Iterator<Item = Range<usize>> {
        let windows =
            self.windows.iter().map(|address| address.load(Acquire)).enumerate().filter(|(_, address)| *address != 0);
        windows.map(|(window, address)| if window == 0 { self.start } else { address }..address + ((FIRST_WINDOW_SLOTS as usize * CHUNK_BYTES) << window))
    }

    /// Puts anonymous memory where the file was mapped, so that writes to it go nowhere.
    pub fn blank_out(&self) -> bool {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: the mappings are ours, and zeros are as valid in them as any other content.
        self.mappings()
            .all(|range| unsafe { memory::map_at(range.start, range.len(), memory::READ_WRITE, flags, -1) }.is_ok())
    }

    /// Cuts off the unused slots, so that the file's length is honest when someone copies it.
    pub fn shrink(&self) {
        let Ok(file) = File::open(&self.path, libc::O_WRONLY | libc::O_NOFOLLOW) else { return };
        if file.status().is_ok_and(|status| status.st_ino == self.inode) {
            let length = self.header.slot_offset(self.ring().shrink(SPARE_SLOTS));
            if sys::limit(libc::RLIMIT_FSIZE).is_none_or(|limit| length <= limit as u64) {
                let _ = file.set_length(length);
            }
        }
    }
}

/// A slot that its holder has claimed. The holder writes only to pages that it has secured.
pub struct ChunkSlot {
    address: NonZero<usize>,
}

impl ChunkSlot {
    pub fn bytes(&self, range: Range<usize>) -> Range<usize> {
        self.address.get() + range.start..self.address.get() + range.end
    }

    /// Starts a chunk. At every moment the slot holds the old chunk whole, no chunk, or the new one.
    pub fn open(&mut self, header: &ChunkHeader) {
        let bytes = header.to_bytes();
        // SAFETY: the slot is ours, and aligned.
        unsafe {
            let magic = AtomicU32::from_ptr(self.address.get() as *mut u32);
            magic.store(0, Relaxed);
            std::sync::atomic::fence(Release);
            (self.address.get() as *mut u8).add(4).copy_from(bytes[4..].as_ptr(), CHUNK_HEADER_BYTES - 4);
            magic.store(u32::from_ne_bytes(chunk::CHUNK_MAGIC), Release);
        }
    }

    #[inline(always)]
    pub fn content(&mut self) -> &mut Content {
        // SAFETY: the slot is ours; other processes only read it.
        unsafe { &mut *((self.address.get() + CHUNK_HEADER_BYTES) as *mut Content) }
    }

    #[inline(always)]
    pub fn publish(&mut self, commit: Commit) {
        // SAFETY: an aligned word of our slot.
        unsafe { AtomicU64::from_ptr((self.address.get() + chunk::COMMIT_OFFSET) as *mut u64) }
            .store(commit.0, Release);
    }

    pub fn seal(&mut self, checksum: u32) {
        // SAFETY: aligned fields of our slot's header.
        unsafe {
            AtomicU32::from_ptr((self.address.get() + chunk::CHECKSUM_OFFSET) as *mut u32).store(checksum, Relaxed);
            AtomicU8::from_ptr((self.address.get() + chunk::SEALED_OFFSET) as *mut u8).store(1, Release);
        }
    }
}
