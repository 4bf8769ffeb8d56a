//! A thread's side of the heap: allocating and freeing.
//!
//! The functions that take a [`Wide`] are the fast paths. They give up without having changed a block.

use std::sync::atomic::Ordering::Release;

use cutrace_format::StackId;

use super::bins::{Bins, POOLS};
use super::classes::{self, HEAD};
use super::damage::{self, Damage};
use super::lifetimes::Lifetimes;
use super::quarantine::Quarantine;
use super::span::{Kind, Slot};
use super::word::{Family, Word};
use super::zones::{SmallSlot, WHOLLY_PAINTED};
use super::{Request, large, table};
use crate::arch::vector;
use crate::arch::wide::Wide;

/// Sizes below this have wholly painted slots.
const QUICK_SIZES: usize = WHOLLY_PAINTED - 128;
const CHEAPLY_COPIED: usize = 2048;

/// A wholly painted slot, and its block's address.
#[derive(Clone, Copy)]
pub struct Approached {
    slot: Slot,
    address: usize,
}

/// A live small block with intact zones, for which the quarantine has room.
#[derive(Clone, Copy)]
pub struct Intact {
    slot: Slot,
    memory: SmallSlot,
    word: Word,
    stride: usize,
}

impl Intact {
    #[inline(always)]
    pub fn size(self) -> usize {
        self.word.size()
    }

    #[inline(always)]
    pub fn slot(self) -> Slot {
        self.slot
    }
}

/// What a thread's heap needs to know of the process.
#[derive(Clone, Copy)]
pub struct Conditions {
    /// No allocation needs a closer look.
    pub is_plain: bool,
    /// No other thread uses the heap.
    pub is_alone: bool,
    pub quarantine: usize,
}

pub struct Local {
    /// [`QUICK_SIZES`], or 0 when every allocation needs a closer look.
    quick_sizes: usize,
    is_alone: bool,
    bins: Bins,
    lifetimes: Lifetimes,
    quarantine: Quarantine,
    /// What the slow paths have come across, for the hook to report.
    pub damages: Vec<Damage>,
}

impl Local {
    /// With a `pool`, which is any number, it borrows its slots instead of having spans of its own.
    pub fn new(pool: Option<usize>) -> Option<Self> {
        Some(Self {
            quick_sizes: 0,
            is_alone: false,
            bins: Bins::new(pool.map(|pool| &POOLS[pool % POOLS.len()]))?,
            lifetimes: Lifetimes::new()?,
            quarantine: Quarantine::new(),
            damages: Vec::new(),
        })
    }

    pub fn configure(&mut self, conditions: Conditions) {
        self.quick_sizes = if conditions.is_plain { QUICK_SIZES } else { 0 };
        self.is_alone = conditions.is_alone;
        self.quarantine.budget = conditions.quarantine;
    }

    /// For a thread that ends. If it is one of many, what it has held goes back to the others.
    pub fn vacate(&mut self) {
        if self.bins.has_pool() {
            self.quarantine.empty(self.bins.take_borrowed());
        }
    }

    /// `after_refill` is called if the heap had to get more slots.
    #[inline(always)]
    pub fn try_allocate(
        &mut self,
        wide: Wide,
        size: usize,
        family: Family,
        stack: StackId,
        after_refill: impl FnOnce(),
    ) -> Option<usize> {
        if size >= self.quick_sizes {
            return None;
        }
        // SAFETY: `quick_sizes` is never more.
        unsafe { std::hint::assert_unchecked(size < QUICK_SIZES) };
        let chosen = self.lifetimes.bin(classes::class_of(size)?, stack);
        if self.bins.all[chosen].slots == 0 {
            self.bins.refill(chosen)?;
            after_refill();
        }
        let bin = &mut self.bins.all[chosen];
        let (index, left, stride) = (bin.slots.trailing_zeros() as usize, bin.slots & (bin.slots - 1), bin.stride);
        let (start, next) = (bin.first_block + index * stride, left.trailing_zeros() as usize);
        // SAFETY: a set bit is a slot of the bin's span that this thread has reserved.
        let (slot, word) = unsafe { (SmallSlot::new(wide, start, stride), &*bin.first_word.add(index)) };
        // The next block has probably left the cache during its quarantine.
        vector::prefetch(bin.first_block + next * stride - HEAD, stride);
        vector::prefetch_line(bin.first_word.wrapping_add(next) as usize);
        if bin.is_fresh {
            slot.paint_zones(size);
        } else if !slot.is_all_pattern() {
            return None;
        }
        bin.slots = left;
        word.store(Word::live(size as u16, family, stack).0, Release);
        self.lifetimes.count(stack, 1);
        Some(start)
    }

    /// Finds the small block at `address`, and starts to fetch what freeing it will read.
    #[inline(always)]
    pub fn approach(address: usize) -> Option<Approached> {
        vector::prefetch_line(address.wrapping_sub(HEAD));
        let (slot, 0) = table::span_aliasing(address)?.locate(address)? else { return None };
        if slot.span.stride.wrapping_sub(1) >= WHOLLY_PAINTED {
            return None;
        }
        vector::prefetch_line(address + slot.span.stride - 2 * HEAD);
        slot.prefetch_word();
        Some(Approached { slot, address })
    }

    /// Looks at a slot that should have a block of this family.
    #[inline(always)]
    pub fn inspect(&self, wide: Wide, Approached { slot, address }: Approached, family: Family) -> Option<Intact> {
        let (word, stride) = (slot.word(), slot.span.stride);
        if !word.is_plain(family) || !self.quarantine.has_room() {
            return None;
        }
        // SAFETY: `approach` found a wholly painted slot whose block starts here, and that block is live.
        let memory = unsafe { SmallSlot::new(wide, address, stride) };
        memory.zones_are_intact(word.size()).then_some(Intact { slot, memory, word, stride })
    }

    /// Fails if another thread has freed the block since it was looked at.
    #[inline(always)]
    fn change_live(&self, slot: Slot, word: Word) -> bool {
        if self.is_alone {
            slot.set_word(word);
            return true;
        }
        slot.set_word_if_live(word)
    }

    /// Fails as [`mark_freed`](Self::mark_freed) does.
    #[inline(always)]
    #[must_use]
    pub fn free_quickly(&mut self, Intact { slot, memory, word, stride }: Intact, stack: StackId) -> bool {
        memory.paint();
        if !self.change_live(slot, word.freed(stack)) {
            return false;
        }
        self.quarantine.push(slot, stride);
        self.lifetimes.count(word.allocated_at(), -1);
        true
    }

    fn allocate_small(&mut self, class: usize, request: &Request) -> Option<Slot> {
        let bin = self.lifetimes.bin(class, request.stack);
        self.bins.refill(bin)?;
        self.lifetimes.count(request.stack, 1);
        let slot = self.bins.all[bin].pop()?;
        if !slot.word().is_unused() && !slot.is_intact() {
            self.damages.extend(damage::diagnose(slot));
            slot.paint_freed();
        }
        slot.paint_zones(request.size);
        slot.set_word(Word::live(request.size as u16, request.family, request.stack));
        if request.zeroed {
            slot.clear();
        }
        Some(slot)
    }

    /// `capacity` is the size that a large block should be able to grow to in place.
    pub fn allocate(&mut self, request: &Request, capacity: usize) -> Option<Slot> {
        let class = classes::aligned_class_of(request.size, request.alignment);
        let small = class.and_then(|class| self.allocate_small(class, request));
        small.or_else(|| large::allocate(request, capacity))
    }

    /// The first half of a free, for a block whose damage has been diagnosed. Fails if another thread has freed it
    /// meanwhile.
    #[must_use]
    pub fn mark_freed(&mut self, slot: Slot, stack: StackId) -> bool {
        if slot.keeps_pages() {
            slot.paint_freed();
        }
        slot.word().is_live() && self.change_live(slot, slot.word().without_alignment().freed(stack))
    }

    /// The second half, once the event has been logged. A block that was relocated has no pages.
    pub fn hold(&mut self, slot: Slot, has_pages: bool) {
        if !matches!(slot.span.kind, Kind::Small { .. }) {
            return large::hold(slot, has_pages, &mut self.damages);
        }
        self.lifetimes.count(slot.word().allocated_at(), -1);
        self.quarantine.push(slot, slot.span.stride);
        self.quarantine.settle(&mut self.damages);
    }

    /// Whether the block can have this size where it is. Only its own thread resizes a small block, so
    /// that the trace has those events in order.
    pub fn can_resize(&mut self, slot: Slot, request: &Request) -> bool {
        let Kind::Small { class } = slot.span.kind else { return large::fits(slot, request.size) };
        if classes::class_of(request.size) != Some(class.into()) {
            return false;
        }
        let is_own = self.bins.owns(slot.span);
        if !is_own && request.size > CHEAPLY_COPIED {
            // A borrowed slot is never the thread's own, and a block that grows by bytes must not be copied for each.
            self.bins.make_private(self.lifetimes.bin(class.into(), request.stack));
        }
        is_own
    }

    /// Follows [`can_resize`](Self::can_resize), and fails as [`mark_freed`](Self::mark_freed) does.
    #[must_use]
    pub fn resize(&mut self, slot: Slot, request: &Request) -> bool {
        let before = slot.word();
        if before.is_excused() {
            slot.paint_zones(slot.size());
        }
        slot.tail_at(request.size).paint();
        if slot.span.kind == Kind::Large {
            slot.span.set_large_size(request.size);
            return self.change_live(slot, request.large_word());
        }
        self.lifetimes.count(before.allocated_at(), -1);
        self.lifetimes.count(request.stack, 1);
        self.change_live(slot, Word::live(request.size as u16, request.family, request.stack))
    }
}
