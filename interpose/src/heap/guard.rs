//! Blocks that end, or start, at an inaccessible page: `--guard` and `--guard-from`.
//!
//! Linux 6.13's guard regions cost no mappings. Elsewhere `mprotect` splits one in three for each
//! block, and the kernel's limit on mappings becomes a limit on guarded blocks.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use cutrace_format::record::Caveat;

use super::Request;
use super::central::CENTRAL;
use super::classes::GRANULE;
use super::pages::Backing;
use super::span::{Kind, Slot};
use crate::arch::PAGE;
use crate::env::caveats;
use crate::sys::file::File;
use crate::sys::memory::{self, MADV_GUARD_INSTALL, MADV_GUARD_REMOVE, Mapping, READ_WRITE, page_start};
use crate::sys::stderr;

const USUAL_MAPPING_LIMIT: usize = 65530;

static HAS_GUARD_REGIONS: AtomicBool = AtomicBool::new(false);
static MOST_BLOCKS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BLOCKS: AtomicUsize = AtomicUsize::new(0);

/// Which edge of a block touches its guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    /// The end, as nearly as malloc's usual alignment allows.
    End,
    /// The very end. The block is aligned only as much as its size is.
    ExactEnd,
    Start,
}

pub fn start() {
    // SAFETY: the page is our own.
    let install = |page: Mapping| unsafe { memory::advise(page.start()..page.start() + PAGE, MADV_GUARD_INSTALL) };
    let has_guard_regions = Mapping::scratch(PAGE).and_then(install).is_ok();
    let mapping_limit = || {
        let text = File::open(b"/proc/sys/vm/max_map_count", libc::O_RDONLY).and_then(|file| file.read_all()).ok()?;
        str::from_utf8(&text).ok()?.trim().parse().ok()
    };
    HAS_GUARD_REGIONS.store(has_guard_regions, Relaxed);
    // Two mappings for each block, and a quarter of them left to the program.
    MOST_BLOCKS.store(
        if has_guard_regions { usize::MAX } else { mapping_limit().unwrap_or(USUAL_MAPPING_LIMIT) * 3 / 8 },
        Relaxed,
    );
}

/// Maps memory that cannot be touched until it is opened.
pub fn reserve(length: usize, alignment: usize) -> Option<usize> {
    if !HAS_GUARD_REGIONS.load(Relaxed) {
        return memory::map_aligned(length, alignment, libc::PROT_NONE, 0).ok();
    }
    let start = memory::map_aligned(length, alignment, READ_WRITE, 0).ok()?;
    shut(start..start + length);
    Some(start)
}

pub fn open(range: Range<usize>) -> bool {
    // SAFETY: only adds access.
    unsafe {
        if HAS_GUARD_REGIONS.load(Relaxed) {
            memory::advise(range, MADV_GUARD_REMOVE)
        } else {
            memory::protect(range, READ_WRITE)
        }
    }
    .is_ok()
}

/// Makes pages inaccessible, and zero when next opened.
fn shut(range: Range<usize>) {
    // SAFETY: callers pass pages that hold no live block.
    unsafe {
        if !HAS_GUARD_REGIONS.load(Relaxed) {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            let _ = memory::map_at(range.start, range.len(), libc::PROT_NONE, flags, -1);
        } else if memory::advise(range.clone(), MADV_GUARD_INSTALL).is_err() && open(range.clone()) {
            // Locked memory takes no guards.
            (range.start as *mut u8).write_bytes(0, range.len());
        }
    }
}

/// Shuts a freed block's whole span, since a stray access may have had pages opened for it.
pub fn close(slot: Slot) {
    shut(slot.span.memory.get());
    LIVE_BLOCKS.fetch_sub(1, Relaxed);
}

/// `None` leaves the block to be allocated without a guard.
pub fn allocate(request: &Request, edge: Edge) -> Option<Slot> {
    let most = MOST_BLOCKS.load(Relaxed);
    if LIVE_BLOCKS.load(Relaxed) >= most {
        if caveats::note(Caveat::GuardLimit(most as u64)) {
            stderr::warn(format_args!(
                "this kernel lets only {most} blocks be guarded at once; the rest have canaries only"
            ));
        }
        return None;
    }
    let lead = request.alignment.max(PAGE);
    let pages = request.size.checked_next_multiple_of(PAGE)?;
    let length = pages.checked_add(lead + 2 * PAGE)?.checked_next_multiple_of(GRANULE)?;
    let mut central = CENTRAL.lock()?;
    let span = central.descriptor(Kind::Guarded)?;
    let Some(memory) = central.take(length, request.alignment, Backing::Guarded) else {
        central.put_idle(span);
        return None;
    };
    let data = memory.range.start + lead..memory.range.start + lead + pages;
    let start = match edge {
        Edge::Start => data.start,
        Edge::ExactEnd if request.alignment == super::MINIMUM_ALIGNMENT => data.end - request.size,
        Edge::End | Edge::ExactEnd => (data.end - request.size) & !(request.alignment - 1),
    };
    span.is_direct.store(memory.is_direct, Relaxed);
    span.set_large_size(request.size);
    span.activate(memory.range, page_start(start)..data.end, start);
    if !open(data) {
        central.release(span);
        return None;
    }
    drop(central);
    LIVE_BLOCKS.fetch_add(1, Relaxed);
    let slot = span.slot(0)?;
    slot.paint_zones(request.size);
    slot.set_word(request.large_word());
    Some(slot)
}
