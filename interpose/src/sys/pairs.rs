//! The storage of a cache that keeps two values for each hash, the newer one first.

#![forbid(unsafe_code)]

use super::table::SPREAD;

/// None, or a power of two of them, up to 65,536. The arena aligns such an array to its size, so no pair of
/// up to 64 bytes lies across two cache lines.
pub struct Pairs<V>(Vec<[V; 2]>);

impl<V: Copy + Default> Pairs<V> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Pairs of default values.
    pub fn with_count(count: usize) -> Self {
        Self(vec![[V::default(); 2]; count])
    }

    /// As many times more pairs, in which every key still finds its values.
    pub fn repeated(&self, times: usize) -> Self {
        Self(self.0.repeat(times))
    }

    #[inline(always)]
    pub fn index_of(&self, key: u64) -> usize {
        (key.wrapping_mul(SPREAD) >> 48) as usize & self.0.len().wrapping_sub(1)
    }

    /// Makes `value` its pair's newer one, and returns the one that it has pushed out.
    pub fn push(&mut self, index: usize, value: V) -> V {
        let [newer, older] = self.0[index];
        self.0[index] = [value, newer];
        older
    }
}

impl<V> std::ops::Deref for Pairs<V> {
    type Target = [[V; 2]];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<V> std::ops::DerefMut for Pairs<V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
