//! Visits every block, while other threads may still be allocating.

#![forbid(unsafe_code)]

use cutrace_format::event::Census;

use super::central::CENTRAL;
use super::damage::{self, Damage};
use super::fill::Fill;
use super::span::{self, Slot, Span};
use super::{fork, zones};
use crate::env::caveats;
use crate::sys::memory::is_readable;

/// A forked child checks this much of what it inherited; a server may fork one for each request.
const INHERITED_BYTES: usize = 32 << 20;
/// Damage counts only if it is still there after this many looks, with the slot's word unchanged.
const LOOKS: usize = 3;

#[derive(Default)]
pub struct Sweep {
    pub damages: Vec<Damage>,
    pub census: Census,
}

fn is_damaged(slot: Slot) -> bool {
    let before = slot.snapshot();
    let ends = || {
        [slot.head().range(), slot.tail().range()]
            .into_iter()
            .filter(|zone| !zone.is_empty())
            .flat_map(|zone| [zone.start, zone.end - 1])
    };
    if zones::may_be_protected() && before.size >= crate::arch::PAGE && !ends().all(is_readable) {
        return false;
    }
    (0..LOOKS).all(|_| !slot.is_intact() && slot.snapshot() == before)
}

fn damages_in(span: &'static Span) -> impl Iterator<Item = Damage> {
    span.doubtful_slots().filter(|slot| is_damaged(*slot)).filter_map(damage::diagnose)
}

/// A sweep in steps, between which the program runs. It holds the spans that it has yet to visit.
pub struct Tour(Vec<&'static Span>);

impl Tour {
    pub fn new() -> Self {
        Self(span::all().collect())
    }

    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// Visits spans while there is time. Fails if another thread has the heap locked.
    pub fn go_on(&mut self, has_time: impl Fn() -> bool) -> Option<Vec<Damage>> {
        let central = CENTRAL.try_lock();
        if central.is_none() && !CENTRAL.is_held_by_this_thread() {
            return None;
        }
        let mut damages = Vec::new();
        while let Some(span) = self.0.pop() {
            if span.is_active() && !fork::may_have_holes(span) {
                damages.extend(damages_in(span));
            }
            if !has_time() {
                break;
            }
        }
        Some(damages)
    }
}

pub fn sweep(takes_census: bool) -> Sweep {
    // Nothing is unmapped or changes class while this is held, also by the code that a signal has interrupted.
    let central = CENTRAL.lock_unless_stuck();
    if central.is_none() && !CENTRAL.is_held_by_this_thread() {
        caveats::note_event("Another thread kept the heap locked, so its zones were not checked at the end.");
        return Sweep::default();
    }
    let mut sweep = Sweep { census: Census { exact: true, ..Census::default() }, ..Sweep::default() };
    let mut inherited = 0;
    for span in span::all() {
        if span.is_inherited() {
            inherited += span.memory.get().len().min(span.words.len() * zones::WHOLLY_PAINTED);
            if inherited > INHERITED_BYTES || fork::may_have_holes(span) {
                sweep.census.exact = false;
                continue;
            }
        }
        if takes_census {
            span.slots()
                .filter(|slot| slot.word().is_live())
                .for_each(|slot| sweep.census.count(slot.start() as u64, slot.size() as u64));
        }
        sweep.damages.extend(damages_in(span));
    }
    sweep
}

/// The slot whose fill a pointer was made from, unless that is in doubt. Of equally near ones a freed slot is
/// likelier, since a live one has little fill left.
pub fn slot_with_fill(pointer: usize) -> Option<Slot> {
    let used = span::all().flat_map(Span::slots).filter(|slot| Fill::names_its_slot() && !slot.word().is_unused());
    let rank = |slot: Slot| Some(((slot.fill_word().distance_to(pointer)?, slot.word().is_live()), slot));
    let near: Vec<_> = used.filter_map(rank).collect();
    let (best, slot) = *near.iter().min_by_key(|(rank, _)| *rank)?;
    let is_alike = |other: &Slot| (other.word(), other.size()) == (slot.word(), slot.size());
    near.iter().all(|(rank, other)| *rank != best || is_alike(other)).then_some(slot)
}
