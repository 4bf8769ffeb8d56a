//! A thread's side of the heap: allocating and freeing.
//!
//! The functions that take a [`Wide`] are the fast paths. They give up without having changed a block.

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
use crate::arch::wide::Wide;
use crate::sys::lock::Lock;
use crate::sys::zeroed::{Zeroable, forever};

/// Sizes below this have wholly painted slots.
const QUICK_SIZES: usize = WHOLLY_PAINTED - 128;

/// The slots of one lane that the thread is handing out, in address order: up to 64 of one span.
#[repr(align(64))]
struct Bin {
    slots: u64,
    /// The block and the word of the slot that bit 0 stands for.
    first_block: usize,
    first_word: *const AtomicU64,
    stride: usize,
    /// Whether the span is new, so that the slots have never been used.
    is_fresh: bool,
    span: Option<&'static Span>,
    next_group: usize,
}

// SAFETY: integers, a boolean, and pointers that may be null.
unsafe impl Zeroable for Bin {}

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
}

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
        let lane = self.lifetimes.lane(classes::class_of(size)?, stack);
        if self.bins[lane].slots == 0 {
            self.refill(lane)?;
            after_refill();
        }
        let bin = &mut self.bins[lane];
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
    pub fn approach(address: usize) -> Option<Slot> {
        vector::prefetch_line(address.wrapping_sub(HEAD));
        let (slot, 0) = table::span_aliasing(address)?.locate(address)? else { return None };
        if slot.span.stride.wrapping_sub(1) >= WHOLLY_PAINTED {
            return None;
        }
        vector::prefetch_line(address + slot.span.stride - 2 * HEAD);
        slot.prefetch_word();
        Some(slot)
    }

    /// Looks at a slot from [`approach`](Self::approach), which should have a block of this family.
    #[inline(always)]
    pub fn inspect(&self, wide: Wide, slot: Slot, address: usize, family: Family) -> Option<Intact> {
        let (word, stride) = (slot.word(), slot.span.stride);
        if !word.is_plain(family) || !self.quarantine.has_room() {
            return None;
        }
        // SAFETY: the program is freeing this live block.
        let memory = unsafe { SmallSlot::new(wide, address, stride) };
        memory.zones_are_intact(word.size()).then_some(Intact { slot, memory, word, stride })
    }

    #[inline(always)]
    pub fn free_quickly(&mut self, Intact { slot, memory, word, stride }: Intact, stack: StackId) {
        self.quarantine.push(slot, stride);
        self.lifetimes.count(word.allocated_at(), -1);
        memory.paint();
        slot.set_word(word.freed(stack));
    }

    /// Makes sure that a bin has slots.
    #[cold]
    #[inline(never)]
    fn refill(&mut self, lane: Lane) -> Option<()> {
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
            bin.is_fresh = reused.is_none();
            let span = reused.or_else(|| {
                let new = CENTRAL.lock()?.new_small_span(class, bin.span.is_some())?;
                arena::join(new, self.arena, lane);
                Some(new)
            })?;
            (bin.span, bin.next_group, bin.stride) = (Some(span), 0, STRIDES[class]);
        }
        Some(())
    }

    fn allocate_small(&mut self, class: usize, request: &Request) -> Option<Slot> {
        let lane = self.lifetimes.lane(class, request.stack);
        self.refill(lane)?;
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

    /// `capacity` is the size that a large block should be able to grow to in place.
    pub fn allocate(&mut self, request: &Request, capacity: usize) -> Option<Slot> {
        let small = classes::aligned_class_of(request.size, request.alignment)
            .and_then(|class| self.allocate_small(class, request));
        small.or_else(|| large::allocate(request, capacity))
    }

    /// Frees a block whose event has been logged and whose damage has been diagnosed.
    pub fn free(&mut self, slot: Slot, stack: StackId) {
        if !matches!(slot.span.kind, Kind::Small { .. }) {
            return large::free(slot, stack, &mut self.damages);
        }
        self.lifetimes.count(slot.word().allocated_at(), -1);
        slot.paint_freed();
        slot.set_word(slot.word().freed(stack));
        self.quarantine.push(slot, slot.span.stride);
        self.quarantine.settle(&mut self.damages);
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
