//! Blocks by address, for millions of them.
//!
//! A page's bitmap of block starts turns an address into a place in the page's sorted list, so the
//! usual lookup is one hash probe. The ordered set of pages serves only lookups that leave their page.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::block::Block;

const PAGE_SHIFT: u32 = 12;
/// No two blocks start within the same 16 bytes.
const GRANULE_SHIFT: u32 = 4;
const WORDS: usize = 1 << (PAGE_SHIFT - GRANULE_SHIFT - 6);

#[derive(Clone, Default)]
struct Page {
    starts: [u64; WORDS],
    /// How many blocks start in the words before each.
    before: [u8; WORDS],
    blocks: Vec<Block>,
}

impl Page {
    fn bit(address: u64) -> (usize, u64) {
        let granule = (address >> GRANULE_SHIFT) as usize;
        (granule / 64 % WORDS, 1 << (granule % 64))
    }

    /// How many blocks start in earlier granules, and whether one starts in this address's.
    #[inline]
    fn rank(&self, address: u64) -> (usize, bool) {
        let (word, bit) = Self::bit(address);
        let earlier = usize::from(self.before[word]) + (self.starts[word] & (bit - 1)).count_ones() as usize;
        (earlier, self.starts[word] & bit != 0)
    }

    /// The blocks that start at or before `address`, and the rest.
    #[inline]
    fn split(&self, address: u64) -> (&[Block], &[Block]) {
        let (rank, taken) = self.rank(address);
        self.blocks.split_at(rank + usize::from(taken && self.blocks[rank].start <= address))
    }

    fn toggle(&mut self, address: u64, added: i8) {
        let (word, bit) = Self::bit(address);
        self.starts[word] ^= bit;
        self.before[word + 1..].iter_mut().for_each(|count| *count = count.wrapping_add_signed(added));
    }

    /// Whether this page alone shows that `block` overlaps no block outside its own granule.
    #[inline]
    fn has_room_for(&self, block: &Block) -> bool {
        let (rank, taken) = self.rank(block.start);
        let replaces = taken && self.blocks[rank].start == block.start;
        if replaces && block.size <= self.blocks[rank].size {
            return true;
        }
        let ceiling = self.blocks.get(rank + usize::from(taken)).map(|next| next.start - 1);
        let clear_above = block.limit() - 1 <= ceiling.unwrap_or(block.start | ((1 << PAGE_SHIFT) - 1));
        clear_above && (replaces || self.blocks[..rank].last().is_some_and(|lower| lower.limit() <= block.start))
    }

    /// Returns the block that started in the same granule.
    #[inline]
    fn put(&mut self, block: Block) -> Option<Block> {
        let (rank, taken) = self.rank(block.start);
        if taken {
            return Some(std::mem::replace(&mut self.blocks[rank], block));
        }
        self.blocks.insert(rank, block);
        self.toggle(block.start, 1);
        None
    }
}

/// Blocks that do not overlap.
#[derive(Clone, Default)]
pub(crate) struct Index {
    /// None is empty.
    pages: HashMap<u64, Page>,
    order: BTreeSet<u64>,
}

impl Index {
    /// The block that starts at `address`.
    #[inline]
    pub fn at(&self, address: u64) -> Option<&Block> {
        self.below_in_page(address).filter(|block| block.start == address)
    }

    #[inline]
    pub fn at_mut(&mut self, address: u64) -> Option<&mut Block> {
        let page = self.pages.get_mut(&(address >> PAGE_SHIFT))?;
        let (rank, _) = page.rank(address);
        page.blocks.get_mut(rank).filter(|block| block.start == address)
    }

    /// Brings the blocks at these addresses into the cache, with loads that do not wait for each other.
    pub fn warm(&self, addresses: &[u64]) {
        let mut pages = [None; 64];
        for (page, address) in pages.iter_mut().zip(addresses) {
            *page = self.pages.get(&(address >> PAGE_SHIFT));
        }
        let start = |(page, address): (&Option<&Page>, &u64)| {
            page.and_then(|page| page.blocks.get(page.rank(*address).0)).map_or(0, |block| block.start)
        };
        std::hint::black_box(pages.iter().zip(addresses).map(start).fold(0, u64::wrapping_add));
    }

    /// The same as [`Self::below`], where that is quick.
    #[inline]
    pub fn below_in_page(&self, address: u64) -> Option<&Block> {
        self.pages.get(&(address >> PAGE_SHIFT))?.split(address).0.last()
    }

    /// The nearest block that starts at or before `address`.
    pub fn below(&self, address: u64) -> Option<&Block> {
        let page = address >> PAGE_SHIFT;
        let previous = || self.pages.get(&page.wrapping_sub(1));
        let in_earlier_page =
            || previous().or_else(|| self.pages.get(self.order.range(..page).next_back()?))?.blocks.last();
        self.below_in_page(address).or_else(in_earlier_page)
    }

    /// The nearest block that starts after `address`.
    pub fn above(&self, address: u64) -> Option<&Block> {
        let page = address >> PAGE_SHIFT;
        let in_later_page = || self.pages[self.order.range(page + 1..).next()?].blocks.first();
        self.pages.get(&page).and_then(|page| page.split(address).1.first()).or_else(in_later_page)
    }

    /// The block that `address` points into.
    pub fn holding(&self, address: u64) -> Option<&Block> {
        self.below(address).filter(|block| block.holds(address))
    }

    /// Adds a block, and hands the ones that it overlaps to `evicted`.
    #[inline]
    pub fn insert(&mut self, block: Block, mut evicted: impl FnMut(Block)) {
        let key = block.start >> PAGE_SHIFT;
        let replaced = match self.pages.get_mut(&key).filter(|page| page.has_room_for(&block)) {
            Some(page) => page.put(block),
            None => {
                self.overlapping(block.start, block.limit()).into_iter().for_each(|old| {
                    self.remove(old.start);
                    evicted(old);
                });
                let new_page = || {
                    self.order.insert(key);
                    Page::default()
                };
                self.pages.entry(key).or_insert_with(new_page).put(block)
            }
        };
        replaced.into_iter().for_each(evicted);
    }

    pub fn remove(&mut self, address: u64) -> Option<Block> {
        self.at(address)?;
        let key = address >> PAGE_SHIFT;
        let page = self.pages.get_mut(&key)?;
        let block = page.blocks.remove(page.rank(address).0);
        page.toggle(address, -1);
        if page.blocks.is_empty() {
            self.pages.remove(&key);
            self.order.remove(&key);
        }
        Some(block)
    }

    /// The blocks with an address in `start..end`, the highest first.
    pub fn overlapping(&self, start: u64, end: u64) -> Vec<Block> {
        // Going down from the end, the usual answer takes one lookup.
        let last = end.checked_sub(1).and_then(|last| self.below(last));
        let downwards = std::iter::successors(last, |block| self.below(block.start.checked_sub(1)?));
        downwards.take_while(|block| block.limit() > start).copied().collect()
    }

    /// In the order of their addresses.
    pub fn iter(&self) -> impl Iterator<Item = &Block> {
        self.order.iter().flat_map(|key| &self.pages[key].blocks)
    }
}

#[cfg(test)]
mod tests {
    use cutrace_format::finding::Region;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::replay::family::Family;

    fn block(start: u64, size: u64) -> Block {
        Block::new(start, size, 0, Region::Heap, Family::Malloc)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_a_plain_list(
            steps in prop::collection::vec((0..2500u64, prop_oneof![9 => 0..70u64, 1 => 0..9000u64], 0..5u8), 1..300),
        ) {
            let (mut index, mut list) = (Index::default(), Vec::<Block>::new());
            for (place, size, choice) in steps {
                let new = block(0x1000 + place * 8, size);
                if choice == 0 {
                    let found = list.iter().position(|old| old.start == new.start);
                    prop_assert_eq!(index.remove(new.start), found.map(|found| list.remove(found)));
                } else {
                    let collides = |old: &mut Block| {
                        old.start < new.limit() && new.start < old.limit() || old.start / 16 == new.start / 16
                    };
                    let expected: Vec<_> = list.extract_if(.., collides).collect();
                    let mut evicted = Vec::new();
                    index.insert(new, |old| evicted.push(old));
                    evicted.sort_by_key(|old| old.start);
                    prop_assert_eq!(evicted, expected);
                    list.insert(list.partition_point(|old| old.start < new.start), new);
                }
                let probe = new.start + size * 3 - 100;
                prop_assert_eq!(index.below(probe), list.iter().rfind(|old| old.start <= probe));
                prop_assert_eq!(index.above(probe), list.iter().find(|old| old.start > probe));
            }
            prop_assert!(index.iter().eq(&list));
        }
    }

    #[test]
    fn holds_a_full_page_and_the_ends_of_the_address_space() {
        let mut index = Index::default();
        let starts = || (0..256).map(|granule| granule * 16).chain([u64::MAX]);
        starts().rev().for_each(|start| index.insert(block(start, 16), |_| panic!("nothing overlaps")));
        assert!(starts().all(|start| index.at(start) == Some(&block(start, 16))));
        assert_eq!(index.above(u64::MAX), None);
    }
}
