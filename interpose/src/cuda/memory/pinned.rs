//! Blocks that the CPU can reach: filling their zones, and guarding pinned ones.
//!
//! The device has its own mapping of pinned memory. So a page that is shut for the CPU stops its first stray
//! load or store, while the same page still serves kernels as a zone.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::block::{Backing, Block, Layout, PAGE, SMALL_GRANULE};
use crate::cuda::host::Edge;
use crate::cuda::types::{Status, check};
use crate::cuda::zones::protocol::{FRONT_BYTES, PATTERN, Phase, Zone};
use crate::sys::memory::{self, READ_WRITE};

/// The program's call that allocates pinned or managed memory.
pub struct HostAllocator<'call> {
    pub backing: Backing,
    out: &'call Cell<u64>,
    real: &'call dyn Fn(u64) -> Status,
}

impl<'call> HostAllocator<'call> {
    /// # Safety
    /// If `real` succeeds, it has put in `out` the address of that many new bytes, which the CPU can write.
    pub unsafe fn new(backing: Backing, out: &'call Cell<u64>, real: &'call dyn Fn(u64) -> Status) -> Self {
        Self { backing, out, real }
    }

    pub fn out(&self) -> &'call Cell<u64> {
        self.out
    }

    /// A block with its zones filled.
    pub fn allocate(&self, size: u64, layout: Layout) -> Result<Block, Status> {
        self.allocate_and_place(size, layout.padded, |_| layout)
    }

    /// The same, with a shut page at the edge if the kernel allows that.
    pub fn allocate_guarded(&self, size: u64, edge: Edge) -> Result<Block, Status> {
        let padded = size.next_multiple_of(PAGE) + 3 * PAGE + FRONT_BYTES;
        let mut block = self.allocate_and_place(size, padded, |base| guarded_layout(base, size, padded, edge))?;
        let guard = match edge {
            Edge::Start => block.start() - PAGE,
            Edge::End | Edge::ExactEnd | Edge::Gap(_) => block.bounds().end().next_multiple_of(PAGE),
        };
        let whole_pages = block.base.next_multiple_of(PAGE)..block.allocation_end() / PAGE * PAGE;
        let pages = PinnedPages { whole_pages, are_ours: AtomicBool::new(true) };
        if pages.protect(guard..guard + PAGE, libc::PROT_NONE) {
            block.pages = Some(Arc::new(pages));
        }
        Ok(block)
    }

    fn allocate_and_place(&self, size: u64, padded: u64, place: impl Fn(u64) -> Layout) -> Result<Block, Status> {
        check((self.real)(padded))?;
        let base = self.out.get();
        let mut block = Block { base, layout: place(base), size, backing: self.backing, ..Block::default() };
        block.prefilled = block.layout.has_zones();
        let zones = [Zone::Front, Zone::Tail].map(|zone| block.order(Phase::Armed).span(zone));
        for zone in zones.into_iter().filter(|zone| !zone.is_empty()) {
            assert!(base <= zone.start && zone.end <= base + padded);
            // SAFETY: the zone lies in the new allocation, which the program has not been given yet.
            unsafe { (zone.start as *mut u8).write_bytes(PATTERN, (zone.end - zone.start) as usize) };
        }
        Ok(block)
    }
}

fn guarded_layout(base: u64, size: u64, padded: u64, edge: Edge) -> Layout {
    let ending_at_a_page = |length: u64| (base + FRONT_BYTES + length).next_multiple_of(PAGE) - length;
    let start = match edge {
        Edge::Start => base.next_multiple_of(PAGE) + PAGE,
        Edge::ExactEnd => ending_at_a_page(size),
        Edge::End | Edge::Gap(_) => {
            ending_at_a_page(size.next_multiple_of(if size < PAGE { SMALL_GRANULE } else { PAGE }))
        }
    };
    Layout { padded, lead: start - base, tail: Layout::tail_for(size), front: Some(start - base - FRONT_BYTES) }
}

/// The pages that lie wholly within one pinned allocation.
#[derive(Debug)]
pub struct PinnedPages {
    whole_pages: Range<u64>,
    /// False once the allocation is going back to the driver.
    are_ours: AtomicBool,
}

impl PinnedPages {
    fn protect(&self, pages: Range<u64>, protection: i32) -> bool {
        if !self.are_ours.load(Relaxed) || pages.start < self.whole_pages.start || pages.end > self.whole_pages.end {
            return false;
        }
        // SAFETY: the pages hold one block and its padding. Only a stray access can miss what is taken away.
        unsafe { memory::protect(pages.start as usize..pages.end as usize, protection) }.is_ok()
    }

    /// The block is freed.
    pub fn shut_all(&self) {
        self.protect(self.whole_pages.clone(), libc::PROT_NONE);
    }

    /// Lets the CPU go on after a stray access. Returns whether it can.
    pub fn open_page_of(&self, address: u64) -> bool {
        let page = address / PAGE * PAGE;
        self.protect(page..page + PAGE, READ_WRITE)
    }

    /// The driver is about to take the memory back, and will hand it out as it finds it.
    pub fn give_up(&self) {
        self.protect(self.whole_pages.clone(), READ_WRITE);
        self.forget();
    }

    /// The driver has taken the memory back already.
    pub fn forget(&self) {
        self.are_ours.store(false, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_page_and_the_zones_lie_within_the_allocation() {
        for base in (0..2 * PAGE).step_by(SMALL_GRANULE as usize) {
            for size in [1, 200, 512, 3600, 4096, 4097, 100_000_u64] {
                let padded = size.next_multiple_of(PAGE) + 3 * PAGE + FRONT_BYTES;
                let start = |edge| base + guarded_layout(base, size, padded, edge).lead;
                for edge in [Edge::Start, Edge::End, Edge::ExactEnd] {
                    let after_guard = (start(edge) + size).next_multiple_of(PAGE) + PAGE;
                    assert!(start(edge) >= base + FRONT_BYTES && after_guard <= base + padded);
                }
                assert!(start(Edge::Start).is_multiple_of(PAGE) && start(Edge::Start) >= base + PAGE);
                assert!((start(Edge::ExactEnd) + size).is_multiple_of(PAGE));
                assert!(start(Edge::End).is_multiple_of(if size < PAGE { SMALL_GRANULE } else { PAGE }));
            }
        }
    }
}
