//! The trace file as this process has it mapped.
//!
//! No descriptor is kept. The file is mapped in windows that double in size, each made by having
//! `mremap` extend a second view of the last page of the one before.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use cutrace_format::chunk::CHUNK_BYTES;
use cutrace_format::header::{CONTROL_OFFSET, Header, MAGIC, PidNamespace, STATES_OFFSET};
use cutrace_format::mailbox::{MAILBOX_OFFSET, Mailbox};
use cutrace_format::record::Caveat;
use cutrace_format::ring::{Control, Ring};

use super::draft::Draft;
use super::records::Logs;
use super::slot::ChunkSlot;
use super::turnover::Turnover;
use crate::arch::{ARCHITECTURE, PAGE};
use crate::env::caveats;
use crate::sys::file::File;
use crate::sys::memory::{self, READ_WRITE, page_start};
use crate::sys::{self, Errno, stderr};

const FIRST_WINDOW_SLOTS: u32 = 8;
const WINDOWS: usize = 21;
/// Under an address-space limit, no window takes more than this part of it.
const SHARE_OF_ADDRESS_LIMIT: usize = 32;
/// Slots that are left at exit, for the destructors and threads that run on.
const SPARE_SLOTS: u32 = 3;
/// One in this many of the slots for records is kept for essentials.
const ESSENTIAL_SHARE: u32 = 4;

/// Which slot a writer asks for. A new one has its first page secured.
#[derive(Clone, Copy)]
pub enum Claim {
    Essentials,
    Definitions,
    /// One that was never used. Its last page is secured too.
    NewEvents,
    /// One whose events the collector has stored.
    Stored,
    /// One whose events are then lost.
    Oldest,
}

pub struct TraceFile {
    pub header: Header,
    pub path: Vec<u8>,
    pub logs: Logs,
    pub turnover: Turnover,
    pub(super) draft: Draft,
    pub(super) start: usize,
    pub(super) inode: AtomicU64,
    /// The address of each window's first slot, or 0.
    windows: [AtomicUsize; WINDOWS],
    out_of_space: AtomicBool,
}

fn first_slot_of(window: usize) -> u32 {
    FIRST_WINDOW_SLOTS * ((1 << window) - 1)
}

fn window_bytes(window: usize) -> usize {
    (FIRST_WINDOW_SLOTS as usize * CHUNK_BYTES) << window
}

/// The bytes of slots that can be mapped within the limit on addresses.
pub fn mappable_bytes() -> u64 {
    let Some(limit) = sys::limit(libc::RLIMIT_AS) else { return u64::MAX };
    let windows = (1..WINDOWS).take_while(|window| window_bytes(*window) <= limit / SHARE_OF_ADDRESS_LIMIT).count() + 1;
    u64::from(first_slot_of(windows)) * CHUNK_BYTES as u64
}

/// # Safety
/// The range is a trace's mapping, which a forked child leaves before it writes.
unsafe fn keep_private(range: Range<usize>) {
    for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP, libc::MADV_RANDOM] {
        // SAFETY: none of these changes the content. A child that is in the middle of a write gets a blank there.
        let _ = unsafe { memory::advise(range.clone(), advice) };
    }
}

/// The header, the states and the first window.
fn first_bytes(header: &Header) -> usize {
    header.slot_offset(FIRST_WINDOW_SLOTS) as usize
}

/// Maps the start of a new file, and secures its first page.
pub(super) fn map_file(file: &File, header: &Header) -> sys::Result<Range<usize>> {
    let start = file.map_shared(first_bytes(header))?;
    let view = start..start + first_bytes(header);
    // SAFETY: it has just been mapped for this trace.
    unsafe { keep_private(view.clone()) };
    if !memory::secure(start..start + PAGE) {
        // SAFETY: nobody has seen the mapping.
        unsafe { memory::unmap(view) };
        return Err(Errno(libc::ENOSPC));
    }
    Ok(view)
}

/// # Safety
/// [`map_file`] has given a view with this start.
pub(super) unsafe fn write_header(start: usize, header: &Header) {
    let namespace = sys::file::read_link_into(PidNamespace::LINK, &mut [0; 32]).ok().and_then(PidNamespace::from_link);
    let bytes = header.to_live_bytes(ARCHITECTURE, namespace);
    // SAFETY: the page is secured. The magic goes last, so that a reader sees all of the header or none.
    unsafe {
        (start as *mut u8).add(MAGIC.len()).copy_from(bytes[MAGIC.len()..].as_ptr(), bytes.len() - MAGIC.len());
        AtomicU64::from_ptr(start as *mut u64).store(u64::from_ne_bytes(MAGIC), Release);
    }
}

impl TraceFile {
    pub fn map(file: &File, header: Header, path: Vec<u8>) -> sys::Result<Self> {
        let (inode, start) = (file.status()?.st_ino, map_file(file, &header)?.start);
        // SAFETY: the view has just been made.
        unsafe { write_header(start, &header) };
        Ok(Self { inode: AtomicU64::new(inode), ..Self::at(start, header, path) })
    }

    /// A trace that has no file yet.
    pub fn draft(header: Header, path: Vec<u8>) -> sys::Result<Self> {
        let start = memory::map(first_bytes(&header), READ_WRITE, libc::MAP_NORESERVE)?;
        // SAFETY: it has just been mapped for this trace.
        unsafe { keep_private(start..start + first_bytes(&header)) };
        Ok(Self { draft: Draft::open(), ..Self::at(start, header, path) })
    }

    fn at(start: usize, header: Header, path: Vec<u8>) -> Self {
        let windows = std::array::from_fn(|window| {
            AtomicUsize::new(if window == 0 { start + header.slot_offset(0) as usize } else { 0 })
        });
        Self {
            header,
            path,
            logs: Logs::new(),
            turnover: Turnover::new(&header),
            draft: Draft::default(),
            start,
            inode: AtomicU64::new(0),
            windows,
            out_of_space: AtomicBool::new(false),
        }
    }

    pub fn control(&self) -> &Control {
        self.ring().control
    }

    pub fn mailbox(&self) -> &Mailbox {
        // SAFETY: it lies in the first page, and its words are atomics.
        unsafe { &*((self.start + MAILBOX_OFFSET) as *const Mailbox) }
    }

    fn ring(&self) -> Ring<'_> {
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
        self.publish();
        let length = window_bytes(window);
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

    fn address_of(&self, index: u32) -> Option<NonZero<usize>> {
        let window = (index / FIRST_WINDOW_SLOTS + 1).ilog2() as usize;
        NonZero::new(self.window(window)? + (index - first_slot_of(window)) as usize * CHUNK_BYTES)
    }

    pub fn claim(&self, claim: Claim) -> Option<ChunkSlot> {
        let (ring, reserve) = (self.ring(), (self.header.slots - self.header.event_slots) / ESSENTIAL_SHARE);
        let first_page = |index| self.secure_new(index, &[0]);
        let both_ends = |index| self.secure_new(index, &[0, CHUNK_BYTES - PAGE]);
        let index = match claim {
            Claim::Essentials => ring.claim_pinned(0, first_page),
            Claim::Definitions | Claim::NewEvents if self.is_out_of_space() => None,
            Claim::Definitions => ring.claim_pinned(reserve, first_page),
            Claim::NewEvents => ring.claim_new(self.header.event_slots, reserve, both_ends),
            Claim::Stored => ring.claim_free(),
            Claim::Oldest => ring.claim_oldest(),
        }?;
        // SAFETY: the ring gives a slot to one claimant until `hand_over` takes it back. Windows are never unmapped.
        Some(unsafe { ChunkSlot::new(self.address_of(index)?, index) })
    }

    /// Gives up a full slot of events, for the collector to store or a writer to overwrite.
    pub fn hand_over(&self, slot: ChunkSlot) {
        self.ring().seal(slot.index());
    }

    /// Gives disk space to a new slot's state word, and to its pages at these offsets.
    fn secure_new(&self, index: u32, pages: &[usize]) -> bool {
        let secure_page = |page: usize| self.secure_pages(page..page + PAGE);
        let state = page_start(self.start + STATES_OFFSET + 4 * index as usize);
        if state != self.start && !secure_page(state) {
            return false;
        }
        self.address_of(index).is_some_and(|slot| pages.iter().all(|offset| secure_page(slot.get() + offset)))
    }

    /// Gives disk space to these bytes of a slot.
    pub fn secure(&self, slot: &ChunkSlot, offsets: Range<usize>) -> bool {
        self.secure_pages(slot.addresses(offsets))
    }

    fn secure_pages(&self, range: Range<usize>) -> bool {
        if self.is_draft() && self.draft.take_in(range.clone()) {
            return true;
        }
        self.publish();
        memory::secure(range) || self.run_out_of_space()
    }

    /// Warns, once. Returns false.
    fn run_out_of_space(&self) -> bool {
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
        self.windows.iter().enumerate().filter_map(|(window, address)| {
            let first_slot = NonZero::new(address.load(Acquire))?.get();
            let start = if window == 0 { self.start } else { first_slot };
            Some(start..first_slot + window_bytes(window))
        })
    }

    /// Puts anonymous memory where the file was mapped, so that writes to it go nowhere.
    ///
    /// # Safety
    /// Nothing else has been mapped there, as it may in a forked child, which does not inherit the mappings.
    pub unsafe fn blank_out(&self) -> bool {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: only the trace lies there, if anything, and zeros are as valid in it as any other content.
        let blank = |range: Range<usize>| unsafe { memory::map_at(range.start, range.len(), READ_WRITE, flags, -1) };
        self.mappings().all(|range| blank(range).is_ok())
    }

    /// For a child that notices its fork late: puts anonymous memory where the file was mapped, unless something
    /// else is there by now. Returns whether `address` has got some.
    pub fn fill_holes(&self, address: usize) -> bool {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let mut is_filled = false;
        for hole in self.mappings() {
            // SAFETY: without MAP_FIXED nothing is replaced.
            let start = unsafe { memory::map_at(hole.start, hole.len(), READ_WRITE, flags, -1) };
            is_filled |= start == Ok(hole.start) && hole.contains(&address);
        }
        is_filled
    }

    /// Opens the file again, if its path still leads to it.
    fn reopen(&self) -> Option<File> {
        let file = File::open(&self.path, libc::O_WRONLY | libc::O_NOFOLLOW).ok()?;
        (file.status().ok()?.st_ino == self.inode.load(Relaxed)).then_some(file)
    }

    /// Whether a reader would find the file.
    pub fn is_in_place(&self) -> bool {
        self.reopen().is_some()
    }

    /// Cuts off the unused slots, so that the file's length is honest when someone copies it.
    pub fn shrink(&self) {
        let Some(file) = self.reopen() else { return };
        let length = self.header.slot_offset(self.ring().shrink(SPARE_SLOTS));
        // Making it longer would hide that somebody has cut it.
        if file.status().is_ok_and(|status| length < status.st_size as u64) {
            let _ = set_length(&file, length);
        }
    }

    /// Undoes [`shrink`](Self::shrink), for a process that goes on after all.
    pub fn regrow(&self) {
        if self.reopen().is_some_and(|file| set_length(&file, self.header.archive_offset()).is_ok()) {
            self.ring().regrow();
        }
    }
}

/// Passing the limit on file sizes would raise SIGXFSZ.
pub(super) fn set_length(file: &File, length: u64) -> sys::Result<usize> {
    if sys::limit(libc::RLIMIT_FSIZE).is_some_and(|limit| length > limit as u64) {
        return Err(Errno(libc::EFBIG));
    }
    file.set_length(length)
}
