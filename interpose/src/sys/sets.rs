//! A thread's own cache of small values, two for each key. It grows while it keeps replacing them.

#![forbid(unsafe_code)]

use super::pairs::Pairs;

const FIRST_SETS: usize = 64;
const MOST_SETS: usize = FIRST_SETS * GROWTH.pow(4);
/// It grows once it has taken this many values for each set.
const PUTS_BEFORE_GROWTH: usize = 2;
const GROWTH: usize = 4;

pub struct Sets<V> {
    sets: Pairs<V>,
    puts: usize,
}

impl<V: Copy + Default> Sets<V> {
    pub const fn new() -> Self {
        Self { sets: Pairs::new(), puts: 0 }
    }

    /// Whether either of the key's values passes the test. They may be defaults, or other keys'.
    #[inline(always)]
    pub fn any(&self, key: u64, test: impl Fn(&V) -> bool) -> bool {
        self.sets.get(self.sets.index_of(key)).is_some_and(|[newer, older]| test(newer) || test(older))
    }

    pub fn put(&mut self, key: u64, value: V) {
        let count = self.sets.len();
        if self.puts >= PUTS_BEFORE_GROWTH * count && count < MOST_SETS {
            self.sets = if count == 0 { Pairs::with_count(FIRST_SETS) } else { self.sets.repeated(GROWTH) };
            self.puts = 0;
        }
        self.sets.push(self.sets.index_of(key), value);
        self.puts += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::table::mix;

    #[test]
    fn comes_to_hold_nearly_all_of_a_large_cycle() {
        let mut sets = Sets::new();
        let mut misses = || {
            let is_missing = |value: &u64| {
                let is_missing = !sets.any(mix(*value, 0), |found| found == value);
                is_missing.then(|| sets.put(mix(*value, 0), *value)).is_some()
            };
            (1..5000).filter(is_missing).count()
        };
        assert!((0..200).map(|_| misses()).last() < Some(250));
    }
}
