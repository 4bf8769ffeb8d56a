//! Follows how fast the ring turns, and says when an inventory of the live blocks is due.
//!
//! One is *needed* when events that are newer than the last one have been lost, or soon may be. One is
//! merely *useful* after each eighth of `--max-size`, as a history. Either waits until enough chunks have
//! been filled to pay for the walk, so its share of the run time is bounded whatever the heap's size.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cutrace_format::chunk::CHUNK_BYTES;
use cutrace_format::header::Header;

/// How many of the heap's slots one chunk of events pays for looking at.
const SLOTS_PER_CHUNK_IF_NEEDED: u64 = 4096;
const SLOTS_PER_CHUNK_IF_USEFUL: u64 = 256;
/// A small program's heap has about this many, most of them unused, and a needed inventory never waits for those.
const SLOTS_FOR_FREE: u64 = 32 << 10;
const USEFUL_PER_TURN: u64 = 8;
const RECENT_WORDS: usize = 64;

pub struct Turnover {
    /// The chunks that the trace holds for certain. A collector's compression only adds to them.
    capacity: u64,
    filled: AtomicU64,
    filled_at_inventory: AtomicU64,
    /// The size of the heap in slots, when it was last looked at.
    heap_slots: AtomicU64,
    /// A bit for each chunk slot that was filled since the last inventory. In a large ring, slots share bits.
    recent: [AtomicU64; RECENT_WORDS],
    has_lost: AtomicBool,
    has_lost_recent: AtomicBool,
    is_due: AtomicBool,
}

impl Turnover {
    pub fn new(header: &Header) -> Self {
        let archived = if header.collector == 0 { 0 } else { header.archive_limit / CHUNK_BYTES as u64 };
        Self {
            capacity: archived.max(header.event_slots.into()),
            filled: AtomicU64::new(0),
            filled_at_inventory: AtomicU64::new(0),
            heap_slots: AtomicU64::new(0),
            recent: [const { AtomicU64::new(0) }; _],
            has_lost: AtomicBool::new(false),
            has_lost_recent: AtomicBool::new(false),
            is_due: AtomicBool::new(false),
        }
    }

    fn recent_bit(&self, index: u32) -> (&AtomicU64, u64) {
        (&self.recent[index as usize / 64 % RECENT_WORDS], 1 << (index % 64))
    }

    /// Counts a full chunk in this slot. Returns whether an inventory is due.
    pub fn note_filled(&self, index: u32) -> bool {
        let (word, bit) = self.recent_bit(index);
        word.fetch_or(bit, Relaxed);
        self.filled.fetch_add(1, Relaxed);
        self.decide()
    }

    /// The chunk in this slot is being overwritten.
    pub fn note_lost(&self, index: u32) {
        let (word, bit) = self.recent_bit(index);
        self.has_lost.store(true, Relaxed);
        self.has_lost_recent.fetch_or(word.load(Relaxed) & bit != 0, Relaxed);
    }

    fn decide(&self) -> bool {
        let since = self.filled.load(Relaxed).saturating_sub(self.filled_at_inventory.load(Relaxed));
        let heap_slots = self.heap_slots.load(Relaxed);
        // A collector drops its oldest chunks without telling.
        let is_needed = self.has_lost_recent.load(Relaxed) || 4 * since >= 3 * self.capacity;
        let is_useful = USEFUL_PER_TURN * since >= self.capacity;
        let paid_slots = if is_needed {
            SLOTS_FOR_FREE + since * SLOTS_PER_CHUNK_IF_NEEDED
        } else {
            since * SLOTS_PER_CHUNK_IF_USEFUL
        };
        // A ring that could not grow to its size loses events all the time, and must not count all the time.
        let is_due = is_useful && heap_slots <= paid_slots;
        self.is_due.store(is_due, Relaxed);
        is_due
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.is_due.load(Relaxed)
    }

    /// Whether an inventory is still due, now that the heap's size is known.
    pub fn is_due_for(&self, heap_slots: u64) -> bool {
        self.heap_slots.store(heap_slots, Relaxed);
        self.decide()
    }

    /// An inventory begins.
    pub fn note_inventory(&self) {
        self.filled_at_inventory.store(self.filled.load(Relaxed), Relaxed);
        self.recent.iter().for_each(|word| word.store(0, Relaxed));
        self.has_lost_recent.store(false, Relaxed);
        self.is_due.store(false, Relaxed);
    }

    /// Whether events have been lost, or may be before the next inventory.
    pub fn is_losing(&self) -> bool {
        self.has_lost.load(Relaxed) || 2 * self.filled.load(Relaxed) >= self.capacity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chunks after which inventories are taken, in three turns of a ring of 64 slots.
    fn inventories(heap_slots: u64) -> Vec<u32> {
        let turnover = Turnover::new(&Header { event_slots: 64, ..Header::default() });
        let mut taken = Vec::new();
        for chunk in 1..=192 {
            if chunk > 64 {
                turnover.note_lost(chunk % 64);
            }
            if turnover.note_filled(chunk % 64) && turnover.is_due_for(heap_slots) {
                turnover.note_inventory();
                taken.push(chunk);
            }
        }
        taken
    }

    #[test]
    fn a_larger_heap_is_counted_less_often() {
        assert_eq!(inventories(1000), Vec::from_iter((8..=192).step_by(8)));
        assert_eq!(inventories(100_000), [48, 96, 144, 192]);
        assert_eq!(inventories(400_000), [90, 180]);
    }

    #[test]
    fn the_loss_of_a_chunk_from_after_the_last_inventory_needs_another() {
        let turnover = Turnover::new(&Header { event_slots: 64, ..Header::default() });
        assert!(!turnover.is_due_for(20_000));
        turnover.note_filled(1);
        turnover.note_inventory();
        turnover.note_lost(1);
        assert!((2..12).all(|index| !turnover.note_filled(index)) && turnover.is_losing());
        turnover.note_lost(2);
        assert!(turnover.note_filled(12));
    }
}
