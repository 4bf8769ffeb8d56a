//! Decides what a changed fill pattern means, and which block's code is to blame.

#![forbid(unsafe_code)]

use std::ops::Range;

use cutrace_format::finding::Kind;

use super::classes::HEAD;
use super::span::{Block, Slot};
use super::table;
use super::zones::Zone;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    pub kind: Kind,
    pub block: Block,
    /// From the lowest damaged byte to the highest.
    pub bytes: Range<usize>,
}

fn extent_of(zones: &[Zone]) -> Option<Range<usize>> {
    let mut damaged = zones.iter().flat_map(Zone::damaged);
    let lowest = damaged.next()?;
    Some(lowest..damaged.next_back().unwrap_or(lowest) + 1)
}

/// Whether damage runs on from the block's last byte, as an overflow's does.
fn runs_past(slot: Slot) -> bool {
    !slot.tail().first(HEAD).is_intact()
}

/// The slot before this one, if the damage to this one's head came from there.
fn source_before(slot: Slot) -> Option<Slot> {
    let before = slot.beside(-1).filter(|_| !slot.head().is_intact())?;
    let passed_through = !before.word().is_freed() || !before.freed_body().first(HEAD).is_intact();
    (runs_past(before) && passed_through).then_some(before)
}

fn underflow(slot: Slot) -> Option<Damage> {
    let before = slot.beside(-1);
    let gap: Vec<_> = before.map(Slot::tail).into_iter().chain([slot.head()]).collect();
    let kind =
        if slot.word().is_freed() && !slot.freed_body().is_intact() { Kind::UseAfterFree } else { Kind::Underflow };
    let damage = Damage { kind, block: slot.snapshot(), bytes: extent_of(&gap)? };
    let was_reported = slot.word().is_excused();
    before.into_iter().chain([slot]).for_each(Slot::excuse);
    (!was_reported).then_some(damage)
}

fn overflow(slot: Slot) -> Option<Damage> {
    let kind = if slot.word().is_freed() { Kind::UseAfterFree } else { Kind::Overflow };
    let mut damage = Damage { kind, block: slot.snapshot(), bytes: extent_of(&[slot.freed_body(), slot.tail()])? };
    let mut reached = slot;
    reached.excuse();
    while runs_past(reached)
        && let Some(next) = reached.beside(1)
        && let Some(further) = extent_of(&[next.head()])
    {
        damage.bytes.end = extent_of(&[next.tail()]).unwrap_or(further).end;
        reached = next;
        reached.excuse();
    }
    Some(damage)
}

/// Explains the damage in or around a slot, once: every slot that it reached is excused afterwards.
pub fn diagnose(slot: Slot) -> Option<Damage> {
    if slot.word().is_excused() || slot.is_intact() {
        return None;
    }
    let origin = std::iter::successors(Some(slot), |slot| source_before(*slot)).last()?;
    if origin.word().is_excused() {
        return None;
    }
    if !origin.head().is_intact() {
        return underflow(origin);
    }
    // Damage that leaves a block's own end alone belongs to the nearer block, or to the live one.
    let lowest = extent_of(&[origin.freed_body(), origin.tail()])?.start;
    let past_end = lowest.checked_sub(origin.range().end).filter(|_| !runs_past(origin));
    let is_culprit = |next: &Slot| match (origin.word().is_freed(), next.word().is_freed()) {
        (true, false) if !next.head().is_intact() => origin.freed_body().first(HEAD).is_intact(),
        (false, true) => false,
        _ => past_end.is_some_and(|past_end| next.start() - lowest < past_end),
    };
    origin.beside(1).filter(is_culprit).map_or_else(|| overflow(origin), underflow)
}

/// Excuses the slots that a reported write is about to trample.
pub fn excuse(range: Range<usize>) {
    let mut address = range.start;
    while address < range.end
        && let Some(span) = table::heap_span_at(address)
    {
        let first = span.slot_at(address).map_or(0, |slot| slot.index);
        let trampled =
            (first..).map_while(|index| span.slot(index)).take_while(|slot| slot.head().range().start < range.end);
        trampled.for_each(Slot::excuse);
        address = span.memory.get().end.max((address + 1).next_multiple_of(super::classes::GRANULE));
    }
}
