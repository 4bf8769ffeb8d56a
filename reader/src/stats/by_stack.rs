//! A map from stack ids.

use cutrace_format::StackId;

/// The library counts ids up from 1 and a compiler has a million, so they index a vector. Stacks that
/// are used together were mostly first met together, which keeps them close in it.
pub(crate) struct ByStack<T> {
    dense: Vec<T>,
    /// Ids from here on stay out of the vector, so that a damaged one cannot claim gigabytes.
    dense_limit: usize,
    sparse: foldhash::HashMap<StackId, T>,
}

impl<T: Default> ByStack<T> {
    pub fn new(dense_limit: usize) -> Self {
        Self { dense: Vec::new(), dense_limit, sparse: foldhash::HashMap::default() }
    }

    /// The value starts as the default.
    #[inline]
    pub fn entry(&mut self, id: StackId) -> &mut T {
        if (id as usize) < self.dense.len() { &mut self.dense[id as usize] } else { self.distant_entry(id) }
    }

    #[inline(never)]
    fn distant_entry(&mut self, id: StackId) -> &mut T {
        let index = id as usize;
        if index >= self.dense_limit {
            return self.sparse.entry(id).or_default();
        }
        self.dense.resize_with((index + 1).next_power_of_two().min(self.dense_limit), T::default);
        &mut self.dense[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_on_both_sides_of_the_limit_keep_their_values() {
        let (mut map, ids) = (ByStack::<u64>::new(100), [5, StackId::MAX, 0, 100, 99, 64]);
        ids.into_iter().for_each(|id| *map.entry(id) += u64::from(id) + 1);
        assert_eq!(ids.map(|id| *map.entry(id)), ids.map(|id| u64::from(id) + 1));
        assert_eq!((*map.entry(6), map.dense.len(), map.sparse.len()), (0, 100, 2));
    }
}
