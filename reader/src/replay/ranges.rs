//! A set of addresses, kept as ranges.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub(crate) struct Ranges {
    /// Each range's end by its start. No two overlap.
    ends: BTreeMap<u64, u64>,
    /// Holds them all, which rules out the stack and the program's own data at a glance.
    hull: std::ops::Range<u64>,
}

impl Ranges {
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        self.hull.contains(&address) && self.ends.range(..=address).next_back().is_some_and(|(_, end)| address < *end)
    }

    pub fn insert(&mut self, start: u64, end: u64) {
        self.remove(start, end);
        if start < end {
            self.ends.insert(start, end);
            self.hull = self.ends.keys().next().map_or(start, |lowest| *lowest)..self.hull.end.max(end);
        }
    }

    pub fn remove(&mut self, start: u64, end: u64) {
        while let Some((&first, &last)) = self.ends.range(..end).next_back().filter(|(_, last)| **last > start) {
            self.ends.remove(&first);
            self.ends.extend([(first, start), (end, last)].into_iter().filter(|(from, to)| from < to));
            if first <= start {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_splits_and_trims() {
        let mut ranges = Ranges::default();
        [(10, 20), (20, 30), (40, 50)].into_iter().for_each(|(start, end)| ranges.insert(start, end));
        [(12, 14), (25, 45), (47, 47)].into_iter().for_each(|(start, end)| ranges.remove(start, end));
        let expected = (10..12).chain(14..25).chain(45..50);
        assert!((0..60).filter(|address| ranges.contains(*address)).eq(expected));
    }
}
