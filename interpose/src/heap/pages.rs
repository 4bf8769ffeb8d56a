//! Hands out runs of granules from 4 MiB segments, and gives unused memory back to the kernel.

use std::collections::{BTreeMap, BTreeSet};

use super::classes::GRANULE;
use super::granules::Granules;
use super::{guard, journal, table};
use crate::sys::memory::{self, Hint, READ_WRITE};

pub const SEGMENT: usize = 64 * GRANULE;
pub const LONGEST_RUN: usize = SEGMENT / 2;
const SEGMENTS_TRIED: usize = 8;
const HUGE_PAGE: usize = 2 << 20;
/// Freed granules stay resident for reuse up to this, or a quarter of those in use.
const KEPT_DIRTY: usize = (32 << 20) / GRANULE;

/// No more than this many stay dirty while fresh ones are taken.
const UNUSED_DIRTY: usize = (2 << 20) / GRANULE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// For memory that may be touched sparsely.
    Plain,
    /// For memory that will be filled, where fewer faults and TLB misses are worth having.
    HugePages,
    /// Inaccessible until opened.
    Guarded,
    /// For guarded blocks that shut only the pages beside them. `fork` has to copy each shut page's entry.
    Sparse,
}

/// Maps memory for the heap. From here on, an access to it that fits no block is a finding.
pub fn map(length: usize, alignment: usize, backing: Backing) -> Option<Granules> {
    let start = match backing {
        Backing::Guarded => guard::reserve(length, alignment)?,
        _ => memory::map_aligned(length, alignment, READ_WRITE, 0).ok()?,
    };
    match backing {
        Backing::HugePages => _ = memory::hint(start..start + length, Hint::HugePages),
        Backing::Sparse if length == SEGMENT => _ = memory::hint(start..start + length, Hint::NoHugePages),
        _ => {}
    }
    journal::mapped(start..start + length);
    // SAFETY: the kernel has just mapped it.
    let mapping = unsafe { Granules::new(start..start + length, true, true) };
    if table::assign(mapping.range(), Some(&table::VACANT)) {
        return Some(mapping);
    }
    unmap(mapping);
    None
}

pub fn unmap(mapping: Granules) {
    table::assign(mapping.range(), None);
    journal::unmap(mapping);
}

/// One bit for each granule.
#[derive(Clone, Copy)]
struct Segment {
    free: u64,
    /// Free, and not known to be zero.
    dirty: u64,
}

/// The bits at which `length` set bits start.
fn run_starts(bits: u64, length: usize) -> u64 {
    (1..length).fold(bits, |starts, _| starts & starts >> 1)
}

fn longest_run(bits: u64) -> usize {
    std::iter::successors(Some(bits), |bits| Some(bits & bits >> 1)).take_while(|bits| *bits != 0).count()
}

fn bits(first: usize, count: usize) -> u64 {
    u64::MAX >> (64 - count) << first
}

pub struct Pages {
    backing: Backing,
    segments: BTreeMap<usize, Segment>,
    /// Each segment's longest free run, and its address.
    by_room: BTreeSet<(usize, usize)>,
    dirty: usize,
    used: usize,
}

impl Pages {
    pub const fn new(backing: Backing) -> Self {
        Self { backing, segments: BTreeMap::new(), by_room: BTreeSet::new(), dirty: 0, used: 0 }
    }

    pub fn used_bytes(&self) -> usize {
        self.used * GRANULE
    }

    pub fn dirty_bytes(&self) -> usize {
        self.dirty * GRANULE
    }

    fn remove(&mut self, start: usize) -> Option<Segment> {
        let segment = self.segments.remove(&start)?;
        self.by_room.remove(&(longest_run(segment.free), start));
        self.dirty -= segment.dirty.count_ones() as usize;
        Some(segment)
    }

    fn insert(&mut self, start: usize, segment: Segment) {
        self.by_room.insert((longest_run(segment.free), start));
        self.dirty += segment.dirty.count_ones() as usize;
        self.segments.insert(start, segment);
    }

    pub fn has_room(&self, granules: usize) -> bool {
        self.by_room.last().is_some_and(|(room, _)| *room >= granules)
    }

    /// The fullest segment with room, unless one of the next few has a run that is resident already.
    fn choose(&self, granules: usize) -> Option<usize> {
        let roomy = || self.by_room.range((granules, 0)..).map(|(_, start)| *start);
        let is_resident =
            |start: &usize| self.segments.get(start).is_some_and(|segment| run_starts(segment.dirty, granules) != 0);
        roomy().take(SEGMENTS_TRIED).find(is_resident).or_else(|| roomy().next())
    }

    pub fn take(&mut self, granules: usize) -> Option<Granules> {
        let (start, segment) = match self.choose(granules) {
            Some(start) => (start, self.remove(start)?),
            None => {
                let alignment = if self.backing == Backing::HugePages { HUGE_PAGE } else { GRANULE };
                (map(SEGMENT, alignment, self.backing)?.start(), Segment { free: u64::MAX, dirty: 0 })
            }
        };
        let starts = [segment.dirty, segment.free].map(|bits| run_starts(bits, granules));
        let first = starts.into_iter().find(|starts| *starts != 0)?.trailing_zeros() as usize;
        let taken = bits(first, granules);
        self.insert(start, Segment { free: segment.free & !taken, dirty: segment.dirty & !taken });
        self.used += granules;
        // Dirty granules that are of no use for what the program now wants should not add to its peak.
        let fresh = (taken & !segment.dirty).count_ones() as usize;
        self.purge(GRANULE * fresh.min(self.dirty.saturating_sub(UNUSED_DIRTY)));
        let run = start + first * GRANULE..start + (first + granules) * GRANULE;
        // SAFETY: the run was free in a segment of ours, and is marked as taken.
        Some(unsafe { Granules::new(run, segment.dirty & taken == 0, false) })
    }

    fn segment_of(&self, address: usize) -> Option<usize> {
        self.segments.range(..=address).next_back().map(|(start, _)| *start).filter(|start| address - start < SEGMENT)
    }

    pub fn owns(&self, address: usize) -> bool {
        self.segment_of(address).is_some()
    }

    pub fn give_back(&mut self, run: Granules) {
        let run = run.range();
        let Some((start, segment)) = self.segment_of(run.start).and_then(|start| Some((start, self.remove(start)?)))
        else {
            return;
        };
        let returned = bits((run.start - start) / GRANULE, run.len() / GRANULE);
        let keeps_pages = !matches!(self.backing, Backing::Guarded | Backing::Sparse);
        let dirty = if keeps_pages { segment.dirty | returned } else { 0 };
        self.insert(start, Segment { free: segment.free | returned, dirty });
        self.used -= run.len() / GRANULE;
        let allowed = KEPT_DIRTY.max(self.used / 4);
        if self.dirty > allowed {
            self.purge(self.dirty_bytes() - allowed * GRANULE * 3 / 4);
        }
    }

    /// Returns about `bytes` of dirty granules to the kernel, the emptiest segments' first.
    pub fn purge(&mut self, bytes: usize) {
        let goal = self.dirty.saturating_sub(bytes / GRANULE);
        let mut below = (usize::MAX, 0);
        while self.dirty > goal
            && let Some(&(room, start)) = self.by_room.range(..below).next_back()
            && let Some(mut segment) = self.remove(start)
        {
            below = (room, start);
            if segment.free == u64::MAX {
                // SAFETY: every granule is free, and the segment has left the map.
                unmap(unsafe { Granules::new(start..start + SEGMENT, false, true) });
                continue;
            }
            while segment.dirty != 0 {
                let first = segment.dirty.trailing_zeros() as usize;
                let count = (segment.dirty >> first).trailing_ones() as usize;
                let run = start + first * GRANULE..start + (first + count) * GRANULE;
                // SAFETY: the granules are free. Locked memory refuses the advice, and is zeroed by hand.
                unsafe {
                    if memory::advise(run.clone(), libc::MADV_DONTNEED).is_err() {
                        (run.start as *mut u8).write_bytes(0, run.len());
                    }
                }
                segment.dirty &= !bits(first, count);
            }
            self.insert(start, segment);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_runs_of_bits() {
        assert_eq!((run_starts(0b111_0110, 2), run_starts(0b111_0110, 4)), (0b11_0010, 0));
        assert_eq!([0, 0b111_0110, u64::MAX].map(longest_run), [0, 3, 64]);
    }

    #[test]
    fn reuses_dirty_granules_and_returns_the_excess() {
        let mut pages = Pages::new(Backing::Plain);
        let mut runs: Vec<_> = (0..200).map(|_| pages.take(8).unwrap()).collect();
        assert!(runs.iter().all(|run| run.is_zero));
        let returned = runs[3].range();
        pages.give_back(runs.remove(3));
        runs.push(pages.take(8).unwrap());
        assert_eq!((runs[199].range(), runs[199].is_zero), (returned, false));
        runs.into_iter().for_each(|run| pages.give_back(run));
        assert!(pages.used == 0 && pages.dirty <= KEPT_DIRTY && pages.segments.len() <= KEPT_DIRTY / 64 + 1);
    }
}
