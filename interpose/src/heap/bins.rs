//! The slots that a thread has reserved to hand out.
//!
//! The first threads reserve whole spans of their own. That takes a span for each size class that a thread uses,
//! which a thousand threads cannot afford, so later ones borrow a few slots at a time from a shared pool.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::arena::{self, Arena};
use super::central::CENTRAL;
use super::classes::STRIDES;
use super::lifetimes::{self, BINS, BinIndex};
use super::span::{Slot, Span};
use crate::sys::lock::Lock;
use crate::sys::zeroed::{Zeroable, forever};

const BORROWED_BYTES: usize = 2048;
const NO_MORE_GROUPS: usize = usize::MAX;

pub type Pool = Lock<Option<Bins>>;
pub static POOLS: [Pool; 8] = [const { Lock::new(None) }; _];

/// Up to 64 slots of one span, handed out in address order.
#[derive(Clone)]
#[repr(align(64))]
pub struct Bin {
    pub slots: u64,
    /// The block and the word of the slot that bit 0 stands for.
    pub first_block: usize,
    pub first_word: *const AtomicU64,
    pub stride: usize,
    /// Whether the span is new, so that the slots have never been used.
    pub is_fresh: bool,
    /// It takes spans of its own even if its thread has a pool.
    is_private: bool,
    span: Option<&'static Span>,
    next_group: usize,
}

// SAFETY: integers, booleans, and pointers that may be null.
unsafe impl Zeroable for Bin {}
// SAFETY: the pointer is to a descriptor's atomic words, which live for good.
unsafe impl Send for Bin {}

impl Bin {
    /// Takes out the lowest slot.
    pub fn pop(&mut self) -> Option<Slot> {
        let rest = self.slots & self.slots.checked_sub(1)?;
        let index = std::mem::replace(&mut self.slots, rest).trailing_zeros() as usize;
        self.span?.slot_at(self.first_block + index * self.stride)
    }

    /// Takes out the lowest few slots, as a bin.
    fn split(&mut self) -> Self {
        let before = self.slots;
        for _ in 0..BORROWED_BYTES.div_ceil(self.stride) {
            self.slots &= self.slots.wrapping_sub(1);
        }
        Self { slots: before ^ self.slots, is_private: false, next_group: NO_MORE_GROUPS, ..self.clone() }
    }

    /// Goes on to its span's next 64 slots, of which none may be reserved. Fails at the span's end.
    fn advance(&mut self) -> Option<()> {
        let span = self.span?;
        let (group, later) = span.membership.reserved.get(self.next_group..)?.split_first()?;
        // Once its last slot is handed out, a span can empty and pass to another thread.
        let is_last = later.iter().all(|later| later.load(Relaxed) == 0);
        let first = span.slot(64 * self.next_group)?;
        self.slots = group.load(Relaxed);
        (self.first_block, self.first_word) = (first.start(), span.words[first.index..].as_ptr());
        self.next_group = if is_last { NO_MORE_GROUPS } else { self.next_group + 1 };
        Some(())
    }
}

pub struct Bins {
    pub all: &'static mut [Bin; BINS],
    arena: &'static Lock<Arena>,
    pool: Option<&'static Pool>,
}

impl Bins {
    pub fn new(pool: Option<&'static Pool>) -> Option<Self> {
        Some(Self { all: forever(1)?.first_mut()?, arena: Arena::make(), pool })
    }

    pub fn has_pool(&self) -> bool {
        self.pool.is_some()
    }

    pub fn owns(&self, span: &Span) -> bool {
        span.membership.arena().is_some_and(|arena| std::ptr::eq(arena, self.arena))
    }

    /// Has a bin borrow no more.
    pub fn make_private(&mut self, index: BinIndex) {
        self.all[index].is_private = true;
    }

    /// Makes sure that a bin has slots.
    #[cold]
    #[inline(never)]
    pub fn refill(&mut self, index: BinIndex) -> Option<()> {
        if self.all[index].slots == 0
            && !self.all[index].is_private
            && let Some(mut pool) = self.pool.and_then(Lock::lock)
        {
            if pool.is_none() {
                *pool = Self::new(None);
            }
            let shared = pool.as_mut()?;
            shared.refill(index)?;
            self.all[index] = shared.all[index].split();
        }
        while self.all[index].slots == 0 {
            if self.all[index].advance().is_none() {
                self.reserve_span(index)?;
            }
        }
        Some(())
    }

    fn reserve_span(&mut self, index: BinIndex) -> Option<()> {
        let (bin, class) = (&mut self.all[index], lifetimes::class_of(index));
        let reused = self.arena.lock()?.reserve(index);
        let span = match reused {
            Some(span) => span,
            None => {
                let will_fill = bin.span.is_some() && self.pool.is_none();
                let new = CENTRAL.lock()?.new_small_span(class, will_fill)?;
                arena::join(new, self.arena, index);
                new
            }
        };
        (bin.span, bin.next_group, bin.stride) = (Some(span), 0, STRIDES[class]);
        (bin.is_fresh, bin.is_private) = (reused.is_none(), true);
        Some(())
    }

    /// Takes out every slot that was borrowed and not handed out.
    pub fn take_borrowed(&mut self) -> impl Iterator<Item = Slot> {
        let borrowing = self.all.iter_mut().filter(|bin| !bin.is_private);
        borrowing.flat_map(|bin| std::iter::from_fn(|| bin.pop()))
    }
}
