//! A thread's own hash table from a non-zero word to a small value: one multiply, and linear probing.

#![forbid(unsafe_code)]

const FIRST_CAPACITY: usize = 64;
/// Multiplying by this leaves a hash in the upper bits.
pub const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Mixes two words into a key. Different pairs collide about once in 2^63.
#[inline(always)]
pub fn mix(one: u64, other: u64) -> u64 {
    let product = u128::from(one ^ 0x2d35_8dcc_aa6c_78a5) * u128::from(other ^ 0x8bb8_4b93_962e_acc9);
    (product as u64 ^ (product >> 64) as u64) | 1
}

#[inline(always)]
fn home(key: u64) -> usize {
    (key.wrapping_mul(SPREAD) >> 40) as usize
}

pub struct Table<V> {
    /// A power of two of them, at most half used.
    entries: Vec<(u64, V)>,
    used: usize,
}

impl<V: Copy + Default> Table<V> {
    pub const fn new() -> Self {
        Self { entries: Vec::new(), used: 0 }
    }

    pub fn len(&self) -> usize {
        self.used
    }

    pub fn clear(&mut self) {
        *self = Self::new();
    }

    /// The index of the key's entry, or of the empty one where it would go.
    fn place(&self, key: u64) -> usize {
        let indices = (home(key)..).map(|index| index & (self.entries.len() - 1));
        indices.into_iter().find(|index| [key, 0].contains(&self.entries[*index].0)).unwrap_or(0)
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<&V> {
        let (mask, mut index) = (self.entries.len().wrapping_sub(1), home(key));
        loop {
            match self.entries.get(index & mask)? {
                (found, value) if *found == key && key != 0 => return Some(value),
                (0, _) => return None,
                _ => index += 1,
            }
        }
    }

    pub fn insert(&mut self, key: u64, value: V) {
        if 2 * self.used >= self.entries.len() {
            let larger = vec![(0, V::default()); FIRST_CAPACITY.max(2 * self.entries.len())];
            for entry in std::mem::replace(&mut self.entries, larger).into_iter().filter(|(key, _)| *key != 0) {
                let place = self.place(entry.0);
                self.entries[place] = entry;
            }
        }
        let place = self.place(key);
        self.used += usize::from(self.entries[place].0 == 0);
        self.entries[place] = (key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_everything_as_it_grows() {
        let mut table = Table::new();
        assert_eq!(table.get(5), None);
        (1..1000).chain([7]).for_each(|key| table.insert(key, key * 2));
        assert!((1..1000).all(|key| table.get(key) == Some(&(key * 2))));
        assert_eq!((table.len(), table.get(1000)), (999, None));
    }
}
