//! A thread's side of the heap: allocating and freeing.
//!
//! The `try_` functions are the fast paths. They take no lock and call nothing, and give up without
//! having changed anything.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use cutrace_format::StackId;

use super::arena::{self, Arena};
use super::central::CENTRAL;
use super::classes::{self, HEAD, STRIDES};
use super::damage::{self, Damage};
use super::lanes::{self, LANES, Lane, Lifetimes};
use super::quarantine::Quarantine;
use super::span::{Kind, Slot, Span};
use super::word::{Family, Word};
use super::zones::{SmallSlot, WHOLLY_PAINTED};
use super::{Request, large, table};
use crate::arch::vector;
use crate::sys::arena::{Zeroable, forever};
use crate::sys::lock::Lock;
use crate::trace::events::Writer;

/// Sizes below this have wholly painted slots.
const QUICK_SIZES: usize = WHOLLY_PAINTED - 128;

/// The slots of one lane that the thread is handing out, in address order: up to 64 of one span.
struct Bin {
    slots: u64,
    /// The block and the word of the slot that bit 0 stands for.
    first_block: usize,
    first_word: *const AtomicU64,
    stride: usize,
    span: Option<&'static Span>,
    next_group: usize,
}

// SAFETY: integers, and pointers that may be null.
unsafe impl Zeroable for Bin {}

pub struct Local {
    /// [`QUICK_SIZES`], or 0 when every allocation needs a closer look.
    quick_sizes: usize,
    bins: &'static mut [Bin; LANES],
    lifetimes: Lifetimes,
    quarantine: Quarantine,
    pub arena: &'static Lock<Arena>,
    /// What the slow paths have come across, for the hook to report.
    pub damages: Vec<Damage>,
}

impl Local {
    pub fn new() -> Option<Self> {
        let (bins, arena) = (forever(1)?.first_mut()?, Box::leak(Box::new(Lock::new(Arena::new()))));
        Some(Self {
            quick_sizes: 0,
            bins,
            lifetimes: Lifetimes::new()?,
            quarantine: Quarantine::new(),
            arena,
            damages: Vec::new(),
        })
    }

    pub fn configure(&mut self, is_plain: bool, quarantine: usize) {
        self.quick_sizes = if is_plain { QUICK_SIZES } else { 0 };
        self.quarantine.budget = quarantine;
    }

    #[inline(always)]
    pub fn try_allocate(&mut self, size: usize, family: Family, stack: StackId) -> Option<usize> {
        if size >= self.quick_sizes {
            return None;
        }
        let bin =
            &mut self.bins[self.lifetimes.lane(classes::class_of(size % QUICK_SIZES.next_power_of_two())?, stack)];
        let index = std::num::NonZero::new(bin.slots)?.trailing_zeros() as usize;
        let start = bin.first_block + index * bin.stride;
        // SAFETY: a set bit is a slot of the bin's span that this thread has reserved.
        let (slot, word) = unsafe { (SmallSlot::new(start, bin.stride), &*bin.first_word.add(index)) };
        if Word(word.load(Relaxed)).is_unused() {
            slot.paint_zones(size);
        } else if !slot.is_all_pattern() {
            return None;
        }
        bin.slots &= bin.slots - 1;
        // The next block has probably left the cache during its quarantine.
        vector::prefetch(bin.first_block + bin.slots.trailing_zeros() as usize * bin.stride - HEAD, bin.stride);
        word.store(Word::live(size as u16, family, stack).0, Release);
        self.lifetimes.count(stack, 1);
        Some(start)
    }

    /// Finds the small block at `address`, and starts to fetch what freeing it will read.
    #[inline(always)]
    pub fn approach(address: usize) -> Option<Slot> {
        let (slot, 0) = table::span_at(address)?.locate(address)? else { return None };
        if slot.span.stride.wrapping_sub(1) >= WHOLLY_PAINTED {
            return None;
        }
        vector::prefetch(address - HEAD, slot.span.stride);
        slot.prefetch_word();
        Some(slot)
    }

    /// Whether a slot from [`approach`](Self::approach) has an undamaged block of this family, which
    /// [`free_quickly`](Self::free_quickly) can take.
    #[inline(always)]
    pub fn is_quick_to_free(&self, slot: Slot, address: usize, family: Family) -> bool {
        let word = slot.word();
        // SAFETY: the program is freeing this live block.
        word.is_plain(family)
            && self.quarantine.has_room()
            && unsafe { SmallSlot::new(address, slot.span.stride) }.zones_are_intact(word.size())
    }

    #[inline(always)]
    pub fn free_quickly(&mut self, slot: Slot, address: usize, stack: StackId) {
        self.quarantine.push(slot);
        self.lifetimes.count(slot.word().allocated_at(), -1);
        // SAFETY: the slot has passed `is_quick_to_free`.
        unsafe { SmallSlot::new(address, slot.span.stride) }.paint_block();
        slot.set_word(slot.word().freed(stack));
    }

    /// Gives a bin more slots.
    fn refill(&mut self, lane: Lane, events: &mut Writer) -> Option<()> {
        let (bin, class) = (&mut self.bins[lane], lanes::class_of(lane));
        while bin.slots == 0 {
            if let Some(span) = bin.span
                && let Some(group) = span.membership.reserved.get(bin.next_group)
            {
                // Once its last slot is handed out, a span can empty and pass to another thread.
                let is_last =
                    span.membership.reserved[bin.next_group + 1..].iter().all(|later| later.load(Relaxed) == 0);
                let first = span.slot(64 * bin.next_group)?;
                (bin.slots, bin.first_block, bin.first_word) =
                    (group.load(Relaxed), first.start(), span.words[first.index..].as_ptr());
                bin.next_group = if is_last { usize::MAX } else { bin.next_group + 1 };
                continue;
            }
            let reused = self.arena.lock()?.reserve(lane);
            let span = reused.or_else(|| {
                let new = CENTRAL.lock()?.new_small_span(class, bin.span.is_some(), events)?;
                arena::join(new, self.arena, lane);
                Some(new)
            })?;
            (bin.span, bin.next_group, bin.stride) = (Some(span), 0, STRIDES[class]);
        }
        Some(())
    }

    /// The fast path again, for when its bin was only empty.
    #[inline(never)]
    pub fn restock_and_allocate(
        &mut self,
        size: usize,
        family: Family,
        stack: StackId,
        events: &mut Writer,
    ) -> Option<usize> {
        let class = classes::class_of(size).filter(|_| size < self.quick_sizes)?;
        self.refill(self.lifetimes.lane(class, stack), events)?;
        events.catch_up();
        self.try_allocate(size, family, stack)
    }

    fn allocate_small(&mut self, class: usize, request: &Request, events: &mut Writer) -> Option<Slot> {
        let lane = self.lifetimes.lane(class, request.stack);
        self.refill(lane, events)?;
        self.lifetimes.count(request.stack, 1);
        let bin = &mut self.bins[lane];
        let slot = bin.span?.slot_at(bin.first_block + bin.slots.trailing_zeros() as usize * bin.stride)?;
        bin.slots &= bin.slots - 1;
        if !slot.word().is_unused() && !slot.is_intact() {
            self.damages.extend(damage::diagnose(slot));
            slot.paint_freed();
        }
        slot.paint_zones(request.size);
        slot.set_word(Word::live(request.size as u16, request.family, request.stack));
        if request.zeroed {
            slot.clear(request.size);
        }
        Some(slot)
    }

    fn allocate_once(&mut self, request: &Request, capacity: usize, events: &mut Writer) -> Option<Slot> {
        let small = classes::aligned_class_of(request.size, request.alignment)
            .and_then(|class| self.allocate_small(class, request, events));
        small.or_else(|| large::allocate(request, capacity, events))
    }

    /// `capacity` is the size that a large block should be able to grow to in place.
    pub fn allocate(&mut self, request: &Request, capacity: usize, events: &mut Writer) -> Option<Slot> {
        let slot = self.allocate_once(request, capacity, events).or_else(|| {
            CENTRAL.lock()?.give_up_reserves(events, &mut self.damages);
            self.allocate_once(request, request.size, events)
        });
        // The slot may have come back from quarantine in a later epoch than the hook started in.
        events.catch_up();
        slot
    }

    /// Frees a block whose event has been logged and whose damage has been diagnosed.
    pub fn free(&mut self, slot: Slot, stack: StackId, events: &mut Writer) {
        if !matches!(slot.span.kind, Kind::Small { .. }) {
            return large::free(slot, stack, events, &mut self.damages);
        }
        self.lifetimes.count(slot.word().allocated_at(), -1);
        slot.paint_freed();
        slot.set_word(slot.word().freed(stack));
        self.quarantine.push(slot);
        self.quarantine.settle(events, &mut self.damages);
    }

    /// Whether the block can have this size where it is. Only its own thread resizes a small block, so
    /// that the trace has those events in order.
    pub fn can_resize(&self, slot: Slot, size: usize) -> bool {
        match slot.span.kind {
            Kind::Small { class } => {
                classes::class_of(size) == Some(class.into())
                    && slot.span.membership.arena().is_some_and(|arena| std::ptr::eq(arena, self.arena))
            }
            _ => large::fits(slot, size),
        }
    }

    pub fn resize(&mut self, slot: Slot, request: &Request) {
        if slot.word().is_excused() {
            slot.paint_zones(slot.size());
        }
        slot.tail_at(request.size).paint();
        if slot.span.kind == Kind::Large {
            slot.span.set_large_size(request.size);
            slot.set_word(request.large_word());
        } else {
            self.lifetimes.count(slot.word().allocated_at(), -1);
            self.lifetimes.count(request.stack, 1);
            slot.set_word(Word::live(request.size as u16, request.family, request.stack));
        }
    }
}
