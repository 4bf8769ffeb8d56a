//! A thread's spans of small blocks, and which of their slots are available.
//!
//! Any thread returns slots to the arena that they came from, in batches, under its lock. So a span can
//! empty and go back to the kernel while its own thread sleeps, or after that has ended.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::lifetimes::{BINS, BinIndex};
use super::span::Span;
use crate::sys::list::List;
use crate::sys::lock::Lock;
use crate::sys::zeroed::{Lasting, forever};

/// A small span's place in its arena. Only the arena's lock holder uses it, except for `reserved`.
#[repr(C)]
pub struct Membership {
    arena: Lasting<Lock<Arena>>,
    /// A bit for each slot that has come back from quarantine.
    available: &'static [AtomicU64],
    /// How many more slots must come back before the span is worth reusing, or once it is, before it is empty.
    awaited: AtomicUsize,
    is_listed: AtomicBool,
    /// The slots that the arena's thread has taken to hand out. They are its own.
    pub reserved: &'static [AtomicU64],
    bin: AtomicUsize,
    /// The span's index in its list, while it is worth reusing.
    position: AtomicUsize,
}

impl Membership {
    #[expect(clippy::declare_interior_mutable_const, reason = "an initial value")]
    pub const NONE: Self = Self {
        arena: Lasting::empty(),
        available: &[],
        reserved: &[],
        awaited: AtomicUsize::new(0),
        is_listed: AtomicBool::new(false),
        bin: AtomicUsize::new(0),
        position: AtomicUsize::new(0),
    };

    pub fn new(slots: usize) -> Option<Self> {
        let (available, reserved) = forever(2 * slots.div_ceil(64))?.split_at(slots.div_ceil(64));
        Some(Self { available, reserved, ..Self::NONE })
    }

    #[inline]
    pub fn arena(&self) -> Option<&'static Lock<Arena>> {
        self.arena.get()
    }
}

/// Starts the count for a span that has no slot available.
fn await_reuse(span: &Span) {
    span.membership.awaited.store(worth_reusing(span), Relaxed);
    span.membership.is_listed.store(false, Relaxed);
}

/// Gives a new span to an arena's thread, with every slot reserved.
pub fn join(span: &Span, arena: &'static Lock<Arena>, bin: BinIndex) {
    let membership = &span.membership;
    membership.bin.store(bin, Relaxed);
    membership.arena.set(Some(arena));
    await_reuse(span);
    for (group, (available, reserved)) in membership.available.iter().zip(membership.reserved).enumerate() {
        available.store(0, Relaxed);
        reserved.store(u64::MAX >> (64 * (group + 1)).saturating_sub(span.words.len()), Relaxed);
    }
}

/// A span is not reused until this many of its slots are available, so that blocks which are allocated
/// together also lie together.
#[inline]
fn worth_reusing(span: &Span) -> usize {
    span.words.len() / 8 + 1
}

pub struct Arena {
    /// For each bin, the spans that are worth reusing.
    lists: Vec<Vec<&'static Span>>,
}

static ALL: List<Lock<Arena>> = List::new();

pub fn all() -> impl Iterator<Item = &'static Lock<Arena>> {
    ALL.iter()
}

impl Arena {
    pub fn make() -> &'static Lock<Self> {
        ALL.push(Lock::new(Self { lists: vec![Vec::new(); BINS] }))
    }

    /// Reserves all the available slots of one span.
    pub fn reserve(&mut self, bin: BinIndex) -> Option<&'static Span> {
        let span = self.lists[bin].pop()?;
        await_reuse(span);
        for (available, reserved) in span.membership.available.iter().zip(span.membership.reserved) {
            reserved.store(available.load(Relaxed), Relaxed);
            available.store(0, Relaxed);
        }
        Some(span)
    }

    /// Makes a slot available. Returns true if that emptied its span, which has then left the arena.
    #[inline]
    pub fn put(&mut self, span: &'static Span, index: usize) -> bool {
        let Membership { available, awaited, .. } = &span.membership;
        let (group, bit) = (&available[index / 64], 1 << (index % 64));
        let (before, left) = (group.load(Relaxed), awaited.load(Relaxed).wrapping_sub(1));
        group.store(before | bit, Relaxed);
        awaited.store(left, Relaxed);
        left == 0 && self.relist(span)
    }

    #[inline(never)]
    fn relist(&mut self, span: &'static Span) -> bool {
        let list = &mut self.lists[span.membership.bin.load(Relaxed)];
        if !span.membership.is_listed.swap(true, Relaxed) {
            span.membership.awaited.store(span.words.len() - worth_reusing(span), Relaxed);
            span.membership.position.store(list.len(), Relaxed);
            list.push(span);
            return false;
        }
        // The last span stays, so that a steady trickle does not release and remake one for ever.
        if list.len() == 1 {
            return false;
        }
        let position = span.membership.position.load(Relaxed);
        list.swap_remove(position);
        if let Some(moved) = list.get(position) {
            moved.membership.position.store(position, Relaxed);
        }
        true
    }
}
