//! A thread's freed small blocks wait here, so that a late use still finds them freed.

use std::collections::VecDeque;

use super::central::CENTRAL;
use super::damage::{self, Damage};
use super::fork;
use super::span::{Slot, Span};
use crate::arch::ADDRESS_BITS;
use crate::env::epoch;

/// Blocks leave in batches of this part of the whole.
const BATCHES: usize = 8;
const LARGEST_BATCH: usize = 1 << 20;

/// A span's address, with a slot's index above it.
#[derive(Clone, Copy)]
struct Held(u64);

impl Held {
    #[inline(always)]
    fn new(slot: Slot) -> Self {
        Self(std::ptr::from_ref(slot.span) as u64 | (slot.index as u64) << ADDRESS_BITS)
    }

    #[inline(always)]
    fn span(self) -> &'static Span {
        // SAFETY: made from a descriptor, and those are never freed.
        unsafe { &*((self.0 & ((1 << ADDRESS_BITS) - 1)) as *const Span) }
    }

    #[inline(always)]
    fn index(self) -> usize {
        (self.0 >> ADDRESS_BITS) as usize
    }
}

struct Batch {
    blocks: Vec<Held>,
    bytes: usize,
    /// None of its frees was logged later than this.
    epoch: u64,
}

pub struct Quarantine {
    newest: Vec<Held>,
    /// What the newest batch can still take.
    room: isize,
    batch_bytes: usize,
    older: VecDeque<Batch>,
    older_bytes: usize,
    pub budget: usize,
}

impl Quarantine {
    pub const fn new() -> Self {
        Self { newest: Vec::new(), room: 0, batch_bytes: 0, older: VecDeque::new(), older_bytes: 0, budget: 0 }
    }

    /// Whether [`push`](Self::push) would do nothing but store.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.room > 0 && self.newest.len() < self.newest.capacity()
    }

    #[inline(always)]
    pub fn push(&mut self, slot: Slot, stride: usize) {
        self.newest.push(Held::new(slot));
        self.room -= stride as isize;
    }

    /// Closes the newest batch if it is full, and lets the oldest go.
    pub fn settle(&mut self, damages: &mut Vec<Damage>) {
        if self.room > 0 {
            return;
        }
        let bytes = self.batch_bytes.saturating_add_signed(-self.room);
        self.older.push_back(Batch { blocks: std::mem::take(&mut self.newest), bytes, epoch: epoch::current() });
        self.older_bytes += bytes;
        while self.older_bytes > self.budget
            && let Some(mut oldest) = self.older.pop_front()
        {
            self.older_bytes -= oldest.bytes;
            epoch::pass(oldest.epoch);
            return_to_arenas(&oldest.blocks).into_iter().for_each(|span| release(span, damages));
            oldest.blocks.clear();
            self.newest = oldest.blocks;
        }
        self.batch_bytes = (self.budget / BATCHES).min(LARGEST_BATCH);
        self.room = self.batch_bytes as isize;
    }

    /// Lets every block go, and the `unused` slots with them. Nobody is there to report damage, so a span that
    /// has some stays for a sweep to find.
    pub fn empty(&mut self, unused: impl Iterator<Item = Slot>) {
        let older = self.older.drain(..).flat_map(|batch| batch.blocks);
        let blocks: Vec<_> = older.chain(self.newest.drain(..)).chain(unused.map(Held::new)).collect();
        *self = Self { budget: self.budget, ..Self::new() };
        epoch::raise();
        for span in return_to_arenas(&blocks) {
            if !fork::may_have_holes(span) && span.doubtful_slots().all(Slot::is_intact) {
                release(span, &mut Vec::new());
            }
        }
    }
}

/// Returns the spans that became empty. Only one lock is held at a time.
fn return_to_arenas(mut blocks: &[Held]) -> Vec<&'static Span> {
    let mut emptied = Vec::new();
    while let [first, rest @ ..] = blocks {
        // Without the lock, in a signal handler, the slot is never reused.
        let Some((arena, mut locked)) = first.span().membership.arena().and_then(|arena| Some((arena, arena.lock()?)))
        else {
            blocks = rest;
            continue;
        };
        while let [held, rest @ ..] = blocks
            && held.span().membership.arena().is_some_and(|own| std::ptr::eq(own, arena))
        {
            if locked.put(held.span(), held.index()) {
                emptied.push(held.span());
            }
            blocks = rest;
        }
    }
    emptied
}

/// A freed block is checked when its slot is next handed out. These never will be, so it happens now.
fn release(span: &'static Span, damages: &mut Vec<Damage>) {
    if !fork::may_have_holes(span) {
        damages.extend(span.doubtful_slots().filter_map(damage::diagnose));
    }
    if let Some(mut central) = CENTRAL.lock() {
        central.release(span);
    }
}
