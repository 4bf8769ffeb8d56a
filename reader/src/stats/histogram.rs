//! Calls by size.

use serde::Serialize;
use serde::ser::{SerializeStruct, Serializer};

/// How many calls had which size, by powers of two.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Histogram {
    calls: u64,
    bytes: u64,
    largest: u64,
    /// The count at `n` is of sizes over `2^(n-1)` and up to `2^n`. An empty size counts as 1.
    counts: Vec<u64>,
}

/// One bar of a [`Histogram`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Bucket {
    /// It holds the sizes up to this, and over half of it.
    pub up_to: u64,
    /// How many calls had such a size.
    pub calls: u64,
}

impl Histogram {
    #[inline]
    pub(super) fn count(&mut self, size: u64) {
        let bucket = (u64::BITS - size.saturating_sub(1).leading_zeros()) as usize;
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += 1;
        self.calls += 1;
        self.bytes = self.bytes.saturating_add(size);
        self.largest = self.largest.max(size);
    }

    /// Counts a call that has no size, such as a free.
    #[inline]
    pub(super) fn count_unsized(&mut self) {
        self.calls += 1;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.counts.resize(self.counts.len().max(other.counts.len()), 0);
        self.counts.iter_mut().zip(&other.counts).for_each(|(count, more)| *count += more);
        self.calls += other.calls;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.largest = self.largest.max(other.largest);
    }

    /// All the calls.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Their sizes together.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The largest size.
    pub fn largest(&self) -> u64 {
        self.largest
    }

    /// From the smallest size to the largest, with the empty buckets between.
    pub fn buckets(&self) -> impl Iterator<Item = Bucket> + '_ {
        let bucket = |(power, calls): (u32, &u64)| Bucket { up_to: 2u64.saturating_pow(power), calls: *calls };
        (0..).zip(&self.counts).map(bucket).skip_while(|bucket| bucket.calls == 0)
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Histogram", 4)?;
        fields.serialize_field("calls", &self.calls)?;
        fields.serialize_field("bytes", &self.bytes)?;
        fields.serialize_field("largest", &self.largest)?;
        fields.serialize_field("sizes", &self.buckets().filter(|bucket| bucket.calls > 0).collect::<Vec<_>>())?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_of_two_is_the_last_size_of_its_bucket() {
        let mut histogram = Histogram::default();
        [3, 4, 5, 32, u64::MAX].into_iter().for_each(|size| histogram.count(size));
        let filled: Vec<_> =
            histogram.buckets().filter(|each| each.calls > 0).map(|each| (each.up_to, each.calls)).collect();
        assert_eq!(filled, [(4, 2), (8, 1), (32, 1), (u64::MAX, 1)]);
    }
}
