//! Blocks by address, for millions of them.
//!
//! Pages come in groups, so the table that finds them is small enough to stay in the cache, and a lookup
//! misses at most on the page and on the block. The ordered set serves only lookups that leave their group.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;

use super::block::Block;
use super::pages::{Hint, PAGE_SHIFT, Pages};

const GROUP_SHIFT: u32 = 16;
const PAGES: usize = 1 << (GROUP_SHIFT - PAGE_SHIFT);

/// The key of an address's group, and its page's place in that.
#[inline]
fn locate(address: u64) -> (u64, usize) {
    (address >> GROUP_SHIFT, (address >> PAGE_SHIFT) as usize % PAGES)
}

/// Blocks that do not overlap.
#[derive(Clone, Default)]
pub(crate) struct Index {
    pages: Pages,
    /// The first page of each group that has a block.
    groups: HashMap<u64, usize>,
    order: BTreeSet<u64>,
    /// The first pages of unused groups.
    spare: Vec<usize>,
    /// A call that fills a block mostly follows its allocation.
    latest: Hint,
}

impl Index {
    #[inline(always)]
    fn page_of(&self, address: u64) -> Option<usize> {
        let (key, page_in_group) = locate(address);
        Some(self.groups.get(&key)? + page_in_group)
    }

    /// The blocks in some of a group's pages.
    fn blocks_of(&self, key: u64, within: Range<usize>) -> impl DoubleEndedIterator<Item = &Block> {
        let pages = self.groups.get(&key).map_or(0..0, |first| first + within.start..first + within.end);
        pages.flat_map(|page| self.pages.blocks(page))
    }

    /// The right hint for the block that starts at `address`.
    #[inline(always)]
    fn confirm(&self, address: u64, hint: Hint) -> Option<Hint> {
        if self.pages.get(hint).is_some_and(|block| block.start == address) { Some(hint) } else { self.find(address) }
    }

    #[inline(never)]
    fn find(&self, address: u64) -> Option<Hint> {
        let hint = self.pages.hint(self.page_of(address)?, address);
        (self.pages.get(hint)?.start == address).then_some(hint)
    }

    /// The block that starts at `address`.
    #[inline]
    pub fn at(&self, address: u64) -> Option<&Block> {
        self.below_in_page(address).filter(|block| block.start == address)
    }

    #[inline(always)]
    pub fn at_mut(&mut self, address: u64, hint: Hint) -> Option<&mut Block> {
        self.pages.get_mut(self.confirm(address, hint)?)
    }

    /// Starts to load an address's page into the cache, and begins a hint for [`Self::fetch_block`].
    #[inline]
    pub fn fetch_page(&self, address: u64) -> Hint {
        self.pages.fetch_page(self.page_of(address).unwrap_or(0))
    }

    /// Starts to load the block at `address`, and completes the hint.
    #[inline]
    pub fn fetch_block(&self, address: u64, hint: &mut Hint) {
        self.pages.fetch_block(address, hint);
    }

    /// The same as [`Self::below`], where that is quick.
    #[inline]
    pub fn below_in_page(&self, address: u64) -> Option<&Block> {
        self.pages.split(self.page_of(address)?, address).0.last()
    }

    /// The nearest block that starts at or before `address`.
    pub fn below(&self, address: u64) -> Option<&Block> {
        let (key, page_in_group) = locate(address);
        let in_earlier_page = || self.blocks_of(key, 0..page_in_group).next_back();
        let in_earlier_group = || self.blocks_of(*self.order.range(..key).next_back()?, 0..PAGES).next_back();
        self.below_in_page(address).or_else(in_earlier_page).or_else(in_earlier_group)
    }

    /// The nearest block that starts after `address`.
    pub fn above(&self, address: u64) -> Option<&Block> {
        let (key, page_in_group) = locate(address);
        let in_page = self.page_of(address).and_then(|page| self.pages.split(page, address).1.first());
        let in_later_page = || self.blocks_of(key, page_in_group + 1..PAGES).next();
        let in_later_group = || self.blocks_of(*self.order.range(key + 1..).next()?, 0..PAGES).next();
        in_page.or_else(in_later_page).or_else(in_later_group)
    }

    /// The block that `address` points into.
    #[inline]
    pub fn holding(&self, address: u64) -> Option<&Block> {
        if self.order.is_empty() {
            return None;
        }
        let holds = |block: &&Block| block.holds(address);
        self.pages.get(self.latest).filter(holds).or_else(|| self.below(address).filter(holds))
    }

    /// Adds a block, and hands the ones that it overlaps to `evicted`.
    #[inline(always)]
    pub fn insert(&mut self, block: Block, hint: Hint, mut evicted: impl FnMut(Block)) {
        if let Some(hint) = self.confirm(block.start, hint)
            && let Some(old) = self.pages.replace(hint, block)
        {
            self.latest = hint;
            return evicted(old);
        }
        self.insert_among_others(block, &mut evicted);
    }

    #[inline(never)]
    fn insert_among_others(&mut self, block: Block, evicted: &mut dyn FnMut(Block)) {
        let page = self.page_of(block.start).filter(|page| self.pages.has_room_for(*page, &block));
        let page = page.unwrap_or_else(|| {
            // One with the same start is replaced below, and nothing lower can reach this far.
            let overlaps = |old: &&Block| old.limit() > block.start && old.start != block.start;
            while let Some(&old) = self.below(block.limit() - 1).filter(overlaps) {
                self.remove(old.start);
                evicted(old);
            }
            self.page_of(block.start).unwrap_or_else(|| self.add_group(block.start))
        });
        self.pages.put(page, block).into_iter().for_each(evicted);
    }

    /// Returns the page of `address`.
    fn add_group(&mut self, address: u64) -> usize {
        let (key, page_in_group) = locate(address);
        let first = self.spare.pop().unwrap_or_else(|| self.pages.add(PAGES));
        self.groups.insert(key, first);
        self.order.insert(key);
        first + page_in_group
    }

    pub fn remove(&mut self, address: u64) -> Option<Block> {
        let (page, (key, _)) = (self.page_of(address)?, locate(address));
        let block = self.pages.remove(page, address)?;
        if self.pages.blocks(page).is_empty() && self.blocks_of(key, 0..PAGES).next().is_none() {
            self.spare.extend(self.groups.remove(&key));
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
        self.order.iter().flat_map(|key| self.blocks_of(*key, 0..PAGES))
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
            steps in prop::collection::vec((0..2500u64, prop_oneof![9 => 0..70u64, 1 => 0..9000u64], 0..5u8, prop_oneof![9 => Just(0), 1 => 0..4u64]), 1..300),
        ) {
            let (mut index, mut list) = (Index::default(), Vec::<Block>::new());
            for (step, size, choice, far) in steps {
                let new = block(0xe000 + step * 8 + far * 0x3_0000, size);
                if choice == 0 {
                    let found = list.iter().position(|old| old.start == new.start);
                    prop_assert_eq!(index.remove(new.start), found.map(|found| list.remove(found)));
                } else {
                    let collides = |old: &mut Block| {
                        old.start < new.limit() && new.start < old.limit() || old.start / 16 == new.start / 16
                    };
                    let expected: Vec<_> = list.extract_if(.., collides).collect();
                    let (mut evicted, mut hint) = (Vec::new(), index.fetch_page(new.start));
                    if choice > 1 {
                        index.fetch_block(new.start, &mut hint);
                    }
                    index.insert(new, hint, |old| evicted.push(old));
                    evicted.sort_by_key(|old| old.start);
                    prop_assert_eq!(evicted, expected);
                    list.insert(list.partition_point(|old| old.start < new.start), new);
                }
                let probe = new.start + size * 3 - 100;
                prop_assert_eq!(index.below(probe), list.iter().rfind(|old| old.start <= probe));
                prop_assert_eq!(index.holding(probe), list.iter().find(|old| old.holds(probe)));
                prop_assert_eq!(index.above(probe), list.iter().find(|old| old.start > probe));
            }
            prop_assert!(index.iter().eq(&list));
        }
    }

    #[test]
    fn holds_a_full_page_and_the_ends_of_the_address_space() {
        let mut index = Index::default();
        let starts = || (0..256).map(|granule| granule * 16).chain([u64::MAX]);
        starts()
            .rev()
            .for_each(|start| index.insert(block(start, 16), Hint::default(), |_| panic!("nothing overlaps")));
        assert!(starts().all(|start| index.at(start) == Some(&block(start, 16))));
        assert_eq!(index.above(u64::MAX), None);
    }
}
