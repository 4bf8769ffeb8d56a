//! A thread's own cache of small values, two for each key. It grows while it keeps replacing them.

use super::table::SPREAD;

const FIRST_SETS: usize = 64;
const MOST_SETS: usize = FIRST_SETS * GROWTH.pow(4);
/// It grows once it has taken this many values for each set.
const PUTS_BEFORE_GROWTH: usize = 2;
const GROWTH: usize = 4;

pub struct Sets<V> {
    /// None, or a power of two of them. The newer value is first.
    sets: Vec<[V; 2]>,
    puts: usize,
}

impl<V: Copy + Default> Sets<V> {
    pub const fn new() -> Self {
        Self { sets: Vec::new(), puts: 0 }
    }

    #[inline(always)]
    fn index(&self, key: u64) -> usize {
        (key.wrapping_mul(SPREAD) >> 40) as usize & self.sets.len().wrapping_sub(1)
    }

    /// Whether either of the key's values passes the test. They may be defaults, or other keys'.
    #[inline(always)]
    pub fn any(&self, key: u64, test: impl Fn(&V) -> bool) -> bool {
        self.sets.get(self.index(key)).is_some_and(|[newer, older]| test(newer) || test(older))
    }

    pub fn put(&mut self, key: u64, value: V) {
        let count = self.sets.len();
        if self.puts >= PUTS_BEFORE_GROWTH * count && count < MOST_SETS {
            // A value's new set is one of the copies of its old one.
            self.sets = if count == 0 { vec![[V::default(); 2]; FIRST_SETS] } else { self.sets.repeat(GROWTH) };
            self.puts = 0;
        }
        let index = self.index(key);
        (self.sets[index], self.puts) = ([value, self.sets[index][0]], self.puts + 1);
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
