//! Every block by address, and the ones released lately.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};

use cutrace_format::fit;

use super::block::{Backing, Block, Key};
use crate::sys::table::SPREAD;

/// The host runs ahead of the device, so damage may be seen in a block that is long gone.
const REMEMBERED: usize = 16_384;
const NEIGHBOURS: usize = 64;
const HINT_BITS: u32 = 13;
/// The driver reserves addresses in pieces of about this size.
const DISTRICT: u64 = 32 << 20;
const DISTRICT_BITS: u32 = 16;

/// An index of [`BlockTable::blocks`].
type BlockIndex = u32;

pub struct BlockTable {
    /// The blocks, and whether each is present or released.
    blocks: Vec<(bool, Block)>,
    present: BTreeMap<u64, BlockIndex>,
    /// Newest first.
    released: VecDeque<BlockIndex>,
    /// Where an address with this hash was last found. A training step asks for the same ones every time.
    hints: Vec<Cell<BlockIndex>>,
    /// A bit for the hash of each district that has had a block. It settles most of a launch's arguments.
    districts: Vec<u64>,
    /// How often a block has come, been freed or gone.
    changes: u64,
}

fn hash(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(SPREAD) >> (64 - bits)) as usize
}

impl BlockTable {
    pub const fn new() -> Self {
        Self {
            blocks: Vec::new(),
            present: BTreeMap::new(),
            released: VecDeque::new(),
            hints: Vec::new(),
            districts: Vec::new(),
            changes: 0,
        }
    }

    /// The block overlaps none that is present.
    pub fn insert(&mut self, block: Block) {
        self.note_change();
        self.hints.resize(1 << HINT_BITS, Cell::new(0));
        self.districts.resize((1 << DISTRICT_BITS) / 64, 0);
        for district in block.base / DISTRICT..=block.allocation_end() / DISTRICT {
            let bit = hash(district, DISTRICT_BITS);
            self.districts[bit / 64] |= 1 << (bit % 64);
        }
        let oldest = if self.released.len() > REMEMBERED { self.released.pop_back() } else { None };
        let index = oldest.unwrap_or(self.blocks.len() as BlockIndex);
        [block.base, block.start()].into_iter().for_each(|address| self.hints[hash(address, HINT_BITS)].set(index));
        if let Some(replaced) = self.present.insert(block.base, index) {
            self.retire(replaced);
        }
        match oldest {
            Some(_) => self.blocks[index as usize] = (true, block),
            None => self.blocks.push((true, block)),
        }
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    /// Newest first.
    pub fn released(&self) -> impl Iterator<Item = &Block> {
        self.released.iter().map(|index| self.at(*index))
    }

    fn retire(&mut self, index: BlockIndex) {
        self.blocks[index as usize].0 = false;
        self.note_change();
        self.released.push_front(index);
    }

    /// Takes a block out, but remembers it.
    pub fn release(&mut self, key: Key) -> Option<Block> {
        self.get(key)?;
        let index = self.present.remove(&key.base)?;
        self.retire(index);
        Some(self.at(index).clone())
    }

    fn at(&self, index: BlockIndex) -> &Block {
        &self.blocks[index as usize].1
    }

    fn at_mut(&mut self, index: BlockIndex) -> &mut Block {
        &mut self.blocks[index as usize].1
    }

    #[inline]
    fn find(&self, address: u64) -> Option<BlockIndex> {
        let bit = hash(address / DISTRICT, DISTRICT_BITS);
        self.districts.get(bit / 64).filter(|bits| *bits >> (bit % 64) & 1 == 1)?;
        let holds = |index: &BlockIndex| {
            let (is_present, block) = &self.blocks[*index as usize];
            *is_present && (block.base..block.allocation_end()).contains(&address)
        };
        let hint = &self.hints[hash(address, HINT_BITS)];
        Some(hint.get())
            .filter(holds)
            .or_else(|| self.last_from(address).filter(holds).inspect(|index| hint.set(*index)))
    }

    fn last_from(&self, address: u64) -> Option<BlockIndex> {
        self.present.range(..=address).next_back().map(|(_, index)| *index)
    }

    pub fn get(&self, key: Key) -> Option<&Block> {
        self.holding(key.base).filter(|block| block.generation == key.generation)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Block> {
        self.holding_mut(key.base).filter(|block| block.generation == key.generation)
    }

    /// The block of that generation which starts at `start`, also if it was released.
    pub fn recall(&mut self, start: u64, generation: u64) -> Option<&mut Block> {
        let mut blocks = self.last_from(start).into_iter().chain(self.released.iter().copied());
        blocks.find(|index| self.at(*index).generation == generation).map(|index| self.at_mut(index))
    }

    /// The last released block that held `address`.
    pub fn released_at(&self, address: u64) -> Option<&Block> {
        self.released.iter().map(|index| self.at(*index)).find(|block| address.wrapping_sub(block.start()) < block.size)
    }

    /// The block, present or released lately, whose allocation began at `base` when the clock read `clock`.
    pub fn began_at(&self, base: u64, clock: u64) -> Option<&Block> {
        let all = self.present.get(&base).into_iter().chain(&self.released).map(|index| self.at(*index));
        all.filter(|block| block.base == base && block.backing != Backing::Spacer)
            .find(|block| block.generation < clock)
    }

    /// The block whose allocation, zones included, holds `address`.
    #[inline]
    pub fn holding(&self, address: u64) -> Option<&Block> {
        self.find(address).map(|index| self.at(index))
    }

    pub fn holding_mut(&mut self, address: u64) -> Option<&mut Block> {
        self.find(address).map(|index| self.at_mut(index))
    }

    /// The block whose apron is this one's front zone.
    pub fn apron_before(&self, block: &Block) -> Option<&Block> {
        self.holding(block.base - 1).filter(|before| before.has_apron() && block.layout.lead == 0)
    }

    /// The block that an access which starts in one of the allocations was meant for.
    #[inline]
    pub fn aimed_at(&self, address: u64, length: u64) -> Option<&Block> {
        let holder = self.holding(address)?;
        if holder.bounds().room(address) > 0 {
            return Some(holder);
        }
        let is_real = |block: &&Block| block.backing != Backing::Spacer;
        let (below, above) = if address < holder.start() {
            (None, Some(holder))
        } else {
            (Some(holder).filter(is_real), self.holding(holder.allocation_end()).filter(is_real))
        };
        let chosen = fit::blame(below.map(Block::bounds), above.map(Block::bounds), address, length)?;
        below.filter(|block| block.bounds() == chosen).or(above)
    }

    /// The nearest device block whose index gone wrong could lead to `address`, which is in no allocation.
    pub fn missed_by(&self, address: u64) -> Option<&Block> {
        let below = self.present.range(..=address).rev().take(NEIGHBOURS);
        let above = self.present.range(address..).take(NEIGHBOURS);
        let blocks = below.chain(above).map(|(_, index)| self.at(*index));
        let live = blocks.filter(|block| block.freed.is_none() && block.backing != Backing::Spacer);
        live.filter_map(|block| Some((block.miss(address)?, block)))
            .min_by_key(|(miss, _)| *miss)
            .map(|(_, block)| block)
    }

    /// The blocks whose allocations reach into the range.
    pub fn overlapping(&self, start: u64, end: u64) -> Vec<Key> {
        let lower = self.present.range(..end).rev().map(|(_, index)| self.at(*index));
        lower.take_while(|block| block.allocation_end() > start).map(|block| block.key()).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Block> {
        self.present.values().map(|index| self.at(*index))
    }

    /// In no particular order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.blocks.iter_mut().filter_map(|(is_present, block)| is_present.then_some(block))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::memory::block::Layout;

    #[test]
    fn an_address_finds_only_its_present_block_while_indices_are_reused() {
        let (mut table, base) = (BlockTable::new(), (1 << 40) - 512);
        for generation in 0..3 * REMEMBERED as u64 {
            let size = 256 << (generation % 3);
            table.insert(Block { base, size, generation, layout: Layout::bare(size), ..Block::default() });
            let found =
                [base - 1, base, base + size - 1, base + size].map(|address| table.holding(address).map(Block::key));
            let key = Key { base, generation };
            assert_eq!(found, [None, Some(key), Some(key), None]);
            assert!(table.release(key).is_some() && table.holding(base).is_none());
            assert_eq!(table.released_at(base).map(Block::key), Some(key));
        }
        assert_eq!(table.blocks.len(), REMEMBERED + 1);
    }
}
