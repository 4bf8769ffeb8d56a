//! The library's own allocator, apart from the program's heap.
//!
//! It takes no lock, so signal handlers and forked children can use it. Sizes are powers of two, cut
//! from regions that are never unmapped and that start with an inaccessible page, which stops a runaway
//! overflow from the mapping below.

use std::alloc::{GlobalAlloc, Layout};
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::memory::{self, READ_WRITE, page_start};
use crate::arch::{ADDRESS_BITS, PAGE};

const SMALLEST: usize = 16;
/// Enough for a short process, with two leaves of the heap's table.
const FIRST_REGION: usize = 2 << 20;
const LARGEST_REGION: usize = 16 << 20;
/// By the time that regions are this large they hold mostly blocks' words, which every check reads.
const HUGE_PAGES_FROM: usize = 8 << 20;
/// A freed piece this large gives its pages back.
const RETURNED_FROM: usize = 256 << 10;

struct Region {
    previous: *mut Region,
    range: Range<usize>,
    cursor: AtomicUsize,
}

pub struct Arena {
    newest: AtomicPtr<Region>,
    /// Each list's head holds an address, and above it a count that defeats ABA.
    free: [AtomicU64; ADDRESS_BITS as usize],
}

#[cfg_attr(not(test), global_allocator)]
pub static ARENA: Arena =
    Arena { newest: AtomicPtr::new(std::ptr::null_mut()), free: [const { AtomicU64::new(0) }; _] };

fn class_of(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(SMALLEST).next_power_of_two().ilog2() as usize
}

fn address_in(head: u64) -> usize {
    (head & ((1 << ADDRESS_BITS) - 1)) as usize
}

fn replacing(head: u64, address: usize) -> u64 {
    (head >> ADDRESS_BITS).wrapping_add(1) << ADDRESS_BITS | address_in(address as u64) as u64
}

/// The first word of a free piece, which points to the next.
///
/// # Safety
/// The arena has cut this piece.
unsafe fn link(piece: usize) -> &'static AtomicUsize {
    // SAFETY: pieces are aligned and stay mapped. If another thread has taken this one, the value is discarded.
    unsafe { AtomicUsize::from_ptr(piece as *mut usize) }
}

impl Arena {
    /// Cuts zeros that are never given back.
    pub fn cut(&self, size: usize, alignment: usize) -> Option<usize> {
        loop {
            let newest = self.newest.load(Acquire);
            // SAFETY: regions stay for good.
            let region = unsafe { newest.as_ref() };
            if let Some(Region { range, cursor, .. }) = region {
                let after = |cursor: usize| {
                    cursor.next_multiple_of(alignment).checked_add(size).filter(|end| *end <= range.end)
                };
                if let Ok(cursor) = cursor.fetch_update(Relaxed, Relaxed, after) {
                    return Some(cursor.next_multiple_of(alignment));
                }
            }
            let usual = region.map_or(FIRST_REGION, |region| LARGEST_REGION.min(2 * region.range.len()));
            self.grow(newest, usual.max(size.checked_add(alignment + 2 * PAGE)?.checked_next_multiple_of(PAGE)?))?;
        }
    }

    #[cold]
    fn grow(&self, previous: *mut Region, length: usize) -> Option<()> {
        let start = memory::map(length, READ_WRITE, 0).ok()?;
        let (range, region) = (start..start + length, (start + PAGE) as *mut Region);
        // SAFETY: the mapping is new, and nobody else sees it unless the exchange succeeds.
        unsafe {
            let _ = memory::protect(start..start + PAGE, libc::PROT_NONE);
            if length >= HUGE_PAGES_FROM {
                let _ = memory::hint(start + PAGE..range.end, memory::Hint::HugePages);
            }
            region.write(Region { previous, range: range.clone(), cursor: AtomicUsize::new(region.add(1) as usize) });
            if self.newest.compare_exchange(previous, region, AcqRel, Acquire).is_err() {
                memory::unmap(range);
            }
        }
        Some(())
    }

    /// Every mapping, so that the leak search can leave them out.
    pub fn regions(&self) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: regions stay for good.
        let follow = |region: *mut Region| unsafe { region.as_ref() };
        std::iter::successors(follow(self.newest.load(Acquire)), move |region| follow(region.previous))
            .map(|region| region.range.clone())
    }

    fn reuse(&self, class: usize) -> Option<usize> {
        let next = |head| match address_in(head) {
            0 => None,
            // SAFETY: only `dealloc` puts addresses on a list, and those are pieces.
            piece => Some(replacing(head, unsafe { link(piece) }.load(Relaxed))),
        };
        self.free.get(class)?.fetch_update(AcqRel, Acquire, next).ok().map(address_in)
    }

    fn cut_piece(&self, class: usize, layout: Layout) -> *mut u8 {
        let alignment = (1 << class).min(PAGE);
        let piece = if layout.align() <= alignment { self.cut(1 << class, alignment) } else { None };
        piece.unwrap_or(0) as *mut u8
    }
}

// SAFETY: a piece is handed out once until it is freed, and is as large and as aligned as its layout.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let class = class_of(layout);
        self.reuse(class).map_or_else(|| self.cut_piece(class, layout), |piece| piece as *mut u8)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let class = class_of(layout);
        let Some(piece) = self.reuse(class) else { return self.cut_piece(class, layout) };
        // SAFETY: the piece is ours.
        unsafe { (piece as *mut u8).write_bytes(0, layout.size()) };
        piece as *mut u8
    }

    unsafe fn dealloc(&self, piece: *mut u8, layout: Layout) {
        let (piece, class) = (piece as usize, class_of(layout));
        if 1 << class >= RETURNED_FROM {
            // SAFETY: the piece is free, and is whole pages.
            let _ = unsafe { memory::advise(page_start(piece)..piece + (1 << class), libc::MADV_DONTNEED) };
        }
        let _ = self.free[class].fetch_update(AcqRel, Acquire, |head| {
            // SAFETY: whoever frees a piece has had it from this arena.
            unsafe { link(piece) }.store(address_in(head), Relaxed);
            Some(replacing(head, piece))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_never_share_a_piece() {
        let churn = |mark: u8| {
            for round in 0..20_000 {
                let layout = Layout::from_size_align(1 + round % 300, 8).unwrap();
                // SAFETY: the piece is used within its layout, and freed once.
                unsafe {
                    let piece = std::slice::from_raw_parts_mut(ARENA.alloc_zeroed(layout), layout.size());
                    assert!(piece.iter().all(|byte| *byte == 0));
                    piece.fill(mark);
                    assert!(std::hint::black_box(&piece).iter().all(|byte| *byte == mark));
                    ARENA.dealloc(piece.as_mut_ptr(), layout);
                }
            }
        };
        std::thread::scope(|scope| (1..4).for_each(|mark| drop(scope.spawn(move || churn(mark)))));
    }
}
