//! How chunk slots change hands between writers and the collector. Nobody ever waits.
//!
//! ```text
//! unused -> writing -> sealed -> free -> writing ...     events, under a collector
//!                      sealed ---------> writing ...     events, overwritten
//! unused -> pinned                                       records
//! ```
//!
//! A writer claims its next slot before it seals the last, so each stream always has one slot that
//! cannot be overwritten. A state word also counts its slot's uses. The collector copies a sealed
//! slot without owning it, and keeps the copy only if the word is still the same.

#[cfg(loom)]
use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use crate::field;

/// The shared words at [`CONTROL_OFFSET`](crate::header::CONTROL_OFFSET). A packed trace keeps the counters.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Control {
    /// Findings made so far, without repeats. Raised after the record is committed, or has failed to be.
    pub findings: AtomicU64,
    /// Those among them that are not in the trace: it had no room, or thousands came before them.
    pub findings_unrecorded: AtomicU64,
    /// Events of threads that could get no slot at all.
    pub events_unrecorded: AtomicU64,
    /// The next unused slot, and in the upper half how many slots at the end were given up.
    unused: AtomicU64,
    event_slots_taken: AtomicU32,
    overwrite_cursor: AtomicU32,
}

/// [`Control`]'s counters, for a reader that has bytes instead of a mapping.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Counters {
    pub findings: u64,
    pub findings_unrecorded: u64,
    pub events_unrecorded: u64,
    pub slots_used: u32,
}

impl Counters {
    pub const BYTES: usize = 64;

    pub fn parse(bytes: &[u8; Self::BYTES]) -> Self {
        let [findings, findings_unrecorded, events_unrecorded, unused] =
            [0, 8, 16, 24].map(|offset| u64::from_le_bytes(field(bytes, offset)));
        Self { findings, findings_unrecorded, events_unrecorded, slots_used: unused as u32 }
    }

    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let words = [self.findings, self.findings_unrecorded, self.events_unrecorded, self.slots_used.into()];
        let mut bytes = [0; Self::BYTES];
        bytes[..32].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        bytes
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Never used, or claimed by a writer that has not yet opened it.
    Unused,
    /// A thread is appending events; the commit word says how far.
    Writing,
    /// Full and checksummed. The collector may store it, and a writer short of room may overwrite it.
    Sealed,
    /// The collector has stored it.
    Free,
    /// Holds records, for good.
    Pinned,
}

/// A slot's state word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct State(pub u32);

impl State {
    pub fn phase(self) -> Phase {
        match self.0 & 7 {
            1 => Phase::Writing,
            2 => Phase::Sealed,
            3 => Phase::Free,
            4 => Phase::Pinned,
            _ => Phase::Unused,
        }
    }

    fn then(self, phase: Phase) -> u32 {
        (self.0 & !7).wrapping_add(8) | phase as u32
    }
}

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub control: &'a Control,
    pub states: &'a [AtomicU32],
}

impl Ring<'_> {
    /// Slots from this one on have never been claimed.
    pub fn slots_used(&self) -> u32 {
        (self.control.unused.load(Ordering::Acquire) as u32).min(self.states.len() as u32)
    }

    pub fn state(&self, slot: u32) -> State {
        State(self.states[slot as usize].load(Ordering::Acquire))
    }

    fn advance(&self, slot: u32, from: State, to: Phase) -> bool {
        let word = &self.states[slot as usize];
        word.compare_exchange(from.0, from.then(to), Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }

    fn take(&self, slot: u32, wanted: Phase) -> bool {
        let state = self.state(slot);
        let taken = state.phase() == wanted && self.advance(slot, state, Phase::Writing);
        if taken {
            // Pairs with `is_unchanged`: whoever sees our new bytes also sees the new state.
            fence(Ordering::Release);
        }
        taken
    }

    /// Claims a slot that was never used, leaving `reserve` for others. `secure` gives it disk space.
    fn claim_unused(&self, phase: Phase, reserve: u32, secure: impl FnOnce(u32) -> bool) -> Option<u32> {
        let slots = self.states.len() as u64;
        let next = |word: u64| ((word & 0xffff_ffff) + (word >> 32) + u64::from(reserve) < slots).then_some(word + 1);
        let slot = self.control.unused.fetch_update(Ordering::AcqRel, Ordering::Acquire, next).ok()? as u32;
        (secure(slot) && self.advance(slot, State(0), phase)).then_some(slot)
    }

    /// Claims a slot for records.
    pub fn claim_pinned(&self, reserve: u32, secure: impl FnOnce(u32) -> bool) -> Option<u32> {
        self.claim_unused(Phase::Pinned, reserve, secure)
    }

    /// Claims the first slot that the collector has stored, which keeps the ring small and in cache.
    pub fn claim_free(&self) -> Option<u32> {
        (0..self.slots_used()).find(|slot| self.take(*slot, Phase::Free))
    }

    /// Claims a new slot for events, unless `event_slots` are taken.
    pub fn claim_new(&self, event_slots: u32, reserve: u32, secure: impl FnOnce(u32) -> bool) -> Option<u32> {
        let one_more = |taken: u32| (taken < event_slots).then_some(taken + 1);
        self.control.event_slots_taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok()?;
        self.claim_unused(Phase::Writing, reserve, secure)
    }

    /// Claims the sealed slot that comes next in turn, whose events are lost.
    pub fn claim_oldest(&self) -> Option<u32> {
        let used = self.slots_used();
        let next = || self.control.overwrite_cursor.fetch_add(1, Ordering::Relaxed) % used;
        (0..used).map(|_| next()).find(|slot| self.take(*slot, Phase::Sealed))
    }

    /// Hands over a slot that the caller has claimed and filled.
    pub fn seal(&self, slot: u32) {
        self.advance(slot, self.state(slot), Phase::Sealed);
    }

    /// Gives up all unused slots but `spare`, so that the file can be cut. Returns the slots that remain.
    pub fn shrink(&self, spare: u32) -> u32 {
        let slots = self.states.len() as u64;
        let given_up = |word: u64| (word >> 32).max(slots.saturating_sub((word & 0xffff_ffff) + u64::from(spare)));
        let shrunk = |word: u64| Some(word & 0xffff_ffff | given_up(word) << 32);
        let (Ok(word) | Err(word)) = self.control.unused.fetch_update(Ordering::AcqRel, Ordering::Acquire, shrunk);
        (slots - given_up(word)) as u32
    }

    /// Takes back the slots that [`shrink`](Self::shrink) gave up, once the file has its length again.
    pub fn regrow(&self) {
        self.control.unused.fetch_and(0xffff_ffff, Ordering::AcqRel);
    }

    /// Whether what the collector has copied since it saw `state` is one whole chunk.
    pub fn is_unchanged(&self, slot: u32, state: State) -> bool {
        fence(Ordering::Acquire);
        self.state(slot) == state
    }

    /// Frees a sealed slot once its copy is safely stored. Harmless if a writer took it meanwhile.
    pub fn release(&self, slot: u32, state: State) {
        self.advance(slot, state, Phase::Free);
    }
}
