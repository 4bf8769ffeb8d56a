//! Blocks that end, or start, at an inaccessible page: those of `--guard`, `--guard-from` and the pool.
//!
//! Linux 6.13's guard regions cost no mappings. Older kernels have none, and locked memory takes none. There
//! `mprotect` splits a mapping in three for each block, and the kernel's limit on mappings becomes a limit on
//! guarded blocks.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use cutrace_format::record::Caveat;

use super::central::CENTRAL;
use super::classes::{GRANULE, LEAD};
use super::guarding::Ticket;
use super::pages::Backing;
use super::span::{Kind, Slot};
use super::{Request, table, zones};
use crate::arch::{ADDRESS_LIMIT, PAGE};
use crate::env::caveats;
use crate::sys::file::File;
use crate::sys::memory::{self, MADV_GUARD_INSTALL, MADV_GUARD_REMOVE, READ_WRITE, page_start};
use crate::sys::stderr;

const USUAL_MAPPING_LIMIT: usize = 65530;
const UNLIMITED: usize = usize::MAX;

/// Whether any pages have been shut in each of the two ways.
static USES_REGIONS: AtomicBool = AtomicBool::new(false);
static USES_PROTECTION: AtomicBool = AtomicBool::new(false);
/// Limited from when new memory first refuses a guard region.
static MOST_BLOCKS: AtomicUsize = AtomicUsize::new(UNLIMITED);
static LIVE_BLOCKS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Which edge of a block touches its guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    /// The end, as nearly as malloc's usual alignment allows.
    End,
    /// The very end. The block is aligned only as much as its size is.
    ExactEnd,
    /// This many bytes after the end, whatever alignment that leaves.
    Gap(u8),
    Start,
}

/// Two mappings for each block, and a quarter of them left to the program.
fn blocks_within_mapping_limit() -> usize {
    let text = File::open(b"/proc/sys/vm/max_map_count", libc::O_RDONLY).and_then(|file| file.read_all());
    let limit = String::from_utf8_lossy(&text.unwrap_or_default()).trim().parse().ok();
    // gVisor claims to have none, and ends the process when it reaches its host's.
    limit.filter(|limit| *limit < i32::MAX as usize).unwrap_or(USUAL_MAPPING_LIMIT) * 3 / 8
}

/// Maps memory that cannot be touched until it is opened.
pub fn reserve(length: usize, alignment: usize) -> Option<usize> {
    // Never writable at first, because `mlockall` would make all of it resident.
    let start = memory::map_aligned(length, alignment, libc::PROT_NONE, 0).ok()?;
    if MOST_BLOCKS.load(Relaxed) == UNLIMITED {
        let range = start..start + length;
        // SAFETY: the mapping is new, and nobody has seen it.
        if unsafe { install_region(range.clone()) && memory::protect(range, READ_WRITE).is_ok() } {
            return Some(start);
        }
        MOST_BLOCKS.store(blocks_within_mapping_limit(), Relaxed);
    }
    USES_PROTECTION.store(true, Relaxed);
    Some(start)
}

/// # Safety
/// Nothing needs the pages or their content.
unsafe fn install_region(range: Range<usize>) -> bool {
    // SAFETY: it discards the pages, which nothing needs.
    let is_installed = unsafe { memory::advise(range, MADV_GUARD_INSTALL) }.is_ok();
    USES_REGIONS.fetch_or(is_installed, Relaxed);
    is_installed
}

/// Makes pages of a guarded block's span accessible, however they were shut.
pub fn open(slot: Slot, pages: Range<usize>) -> bool {
    let span = slot.span.memory.get();
    let pages = pages.start.max(span.start)..pages.end.min(span.end);
    // SAFETY: both only add access, to the span's own pages.
    unsafe {
        (!USES_REGIONS.load(Relaxed) || memory::advise(pages.clone(), MADV_GUARD_REMOVE).is_ok())
            && (!USES_PROTECTION.load(Relaxed) && !zones::may_be_protected()
                || memory::protect(pages, READ_WRITE).is_ok())
    }
}

/// The guarded block whose span holds the address.
pub fn slot_at(address: usize) -> Option<Slot> {
    table::span_at(address).filter(|span| span.kind == Kind::Guarded)?.slot(0)
}

/// Lets the program get on with an access that it should not make.
pub fn open_for_strays(slot: Slot, pages: Range<usize>) -> bool {
    let is_open = open(slot, pages.clone());
    if is_open {
        // SAFETY: they have just been opened.
        unsafe { slot.paint_opened(pages) };
    }
    is_open
}

/// Opens the guards in the way of a call that has been reported, for the kernel would stop at them.
pub fn open_for_call(bytes: Range<usize>) {
    let mut address = page_start(bytes.start);
    while address < bytes.end
        && let Some(slot) = slot_at(address)
    {
        // The last page stays shut, to stop a call that would run on into other blocks.
        let end = slot.span.memory.get().end;
        open_for_strays(slot, address..bytes.end.min(end - PAGE).next_multiple_of(PAGE));
        address = end;
    }
}

/// Leaves only this access to a page that was opened for a stray one, and keeps its content.
pub fn shut_again(page: usize, protection: i32) {
    let Some(_central) = CENTRAL.lock() else { return };
    let is_off_limits =
        |slot: Slot| !slot.span.open.get().contains(&page) || slot.word().is_freed() && !slot.keeps_pages();
    if slot_at(page).is_some_and(is_off_limits) {
        USES_PROTECTION.store(true, Relaxed);
        // SAFETY: the page has no live block's bytes and no zone, and the lock keeps it so.
        let _ = unsafe { memory::protect(page..page + PAGE, protection) };
    }
}

/// For heap memory that is shut and has no block.
pub(super) fn let_vacant_be_read(address: usize) -> bool {
    let (page, is_vacant) =
        (page_start(address), table::span_at(address).is_some_and(|span| span.kind == Kind::Marker));
    // SAFETY: it only adds access, to a page that nothing could touch.
    is_vacant && unsafe { memory::protect(page..page + PAGE, libc::PROT_READ) }.is_ok() && memory::is_readable(page)
}

/// For a block that leaves the pool. Returns whether its memory is fit for another.
pub(super) fn prepare_for_reuse(slot: Slot) -> bool {
    let span = slot.span.memory.get();
    if slot.keeps_pages() {
        // A device may take these addresses to mean the old pages for good.
        shut(slot, span);
        return false;
    }
    if !slot.span.guarding.is_sparse.load(Relaxed) || slot.span.is_direct() {
        return true;
    }
    // SAFETY: the span's own memory, whose only block is freed.
    open(slot, span.clone()) && unsafe { memory::advise(span, libc::MADV_DONTNEED) }.is_ok()
}

/// What a block adds to the heap's size. A mapping of its own is counted as such.
fn counted_bytes(slot: Slot) -> usize {
    if slot.span.is_direct() { 0 } else { slot.span.open.get().len() }
}

pub fn live_bytes() -> usize {
    LIVE_BYTES.load(Relaxed)
}

/// Makes a freed block's pages inaccessible, and zero when next opened. That takes its whole span, since a
/// stray access may have had pages opened for it; a sparse span is cleared before it is reused.
pub fn close(slot: Slot) {
    let is_sparse = slot.span.guarding.is_sparse.load(Relaxed) && !slot.span.is_direct();
    if !slot.keeps_pages() {
        shut(slot, if is_sparse { slot.span.open.get() } else { slot.span.memory.get() });
    }
    LIVE_BLOCKS.fetch_sub(1, Relaxed);
    LIVE_BYTES.fetch_sub(counted_bytes(slot), Relaxed);
}

/// For pages of a freed block's span.
fn shut(slot: Slot, span: Range<usize>) {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the span's own memory, whose only block is freed.
    unsafe {
        if MOST_BLOCKS.load(Relaxed) != UNLIMITED || !install_region(span.clone()) {
            USES_PROTECTION.store(true, Relaxed);
            // The limit on locked memory refuses a new mapping, but not a change to this one.
            if memory::map_at(span.start, span.len(), libc::PROT_NONE, flags, -1).is_err() {
                if memory::advise(span.clone(), libc::MADV_DONTNEED).is_err() && open(slot, span.clone()) {
                    (span.start as *mut u8).write_bytes(0, span.len());
                }
                let _ = memory::protect(span.clone(), libc::PROT_NONE);
            }
            memory::spare_lock_limit(span);
        }
    }
}

/// Shuts the pages after a block of a sparse span, as many as it has itself, and the one before if its head is cut short.
fn fence(slot: Slot) -> bool {
    let (open, span) = (slot.span.open.get(), slot.span.memory.get());
    // SAFETY: both are in the span, which is new, and outside its block's pages.
    unsafe {
        install_region(open.end..span.end.min(open.end + open.len()))
            && (slot.start() - LEAD >= open.start || install_region(open.start - PAGE..open.start))
    }
}

fn is_at_limit() -> bool {
    LIVE_BLOCKS.load(Relaxed) >= MOST_BLOCKS.load(Relaxed) || lacks_addresses()
}

/// Where addresses can run out, guarded blocks get a quarter of them. Each takes at least a granule.
fn lacks_addresses() -> bool {
    ADDRESS_LIMIT.is_some_and(|limit| LIVE_BLOCKS.load(Relaxed) >= limit / 4 / GRANULE)
}

/// Says that a block which should have had a guard was allocated without.
pub fn note_unguarded() {
    let most = MOST_BLOCKS.load(Relaxed);
    if lacks_addresses() {
        caveats::note_lasting("There were too few addresses to guard every block, so some have canaries only.");
    } else if !is_at_limit() {
        caveats::note_lasting("The kernel refused the memory for some guards, so those blocks have canaries only.");
    } else if caveats::note(Caveat::GuardLimit(most as u64)) {
        stderr::warn(format_args!(
            "the kernel lets only {most} blocks be guarded at once; the rest have canaries only"
        ));
    }
}

/// `None` leaves the block to be allocated without a guard.
pub fn allocate(request: &Request, edge: Edge) -> Option<Slot> {
    if is_at_limit() { None } else { place(request, edge, Backing::Guarded, None) }
}

pub(super) fn place(request: &Request, edge: Edge, backing: Backing, ticket: Option<Ticket>) -> Option<Slot> {
    let is_sparse = backing == Backing::Sparse;
    let lead = request.alignment.max(PAGE);
    let gap = match edge {
        Edge::Gap(bytes) if request.alignment == super::MINIMUM_ALIGNMENT => usize::from(bytes),
        _ => 0,
    };
    let pages = request.size.checked_add(gap)?.checked_next_multiple_of(PAGE)?;
    let length = pages.checked_add(lead + 2 * PAGE)?.checked_next_multiple_of(GRANULE)?;
    let mut central = CENTRAL.lock()?;
    let span = central.descriptor(Kind::Guarded)?;
    let Some(memory) = central.take(length, request.alignment, backing) else {
        central.put_idle(span);
        return None;
    };
    let end = lead + pages;
    let start = match edge {
        Edge::Start => lead,
        Edge::ExactEnd | Edge::Gap(_) if request.alignment == super::MINIMUM_ALIGNMENT => end - request.size - gap,
        Edge::End | Edge::ExactEnd | Edge::Gap(_) => (end - request.size) & !(request.alignment - 1),
    };
    span.set_large_size(request.size);
    span.guarding.reset(ticket, is_sparse);
    span.activate(memory, page_start(start)..end, start);
    let slot = span.slot(0)?;
    let is_ready = if is_sparse { fence(slot) } else { open(slot, span.open.get()) };
    if !is_ready {
        central.release(span);
        return None;
    }
    drop(central);
    LIVE_BLOCKS.fetch_add(1, Relaxed);
    LIVE_BYTES.fetch_add(counted_bytes(slot), Relaxed);
    slot.paint_zones(request.size);
    slot.set_word(request.large_word());
    Some(slot)
}
