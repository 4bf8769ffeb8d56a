//! Every block by address, and the ones released lately.

use std::collections::{BTreeMap, VecDeque};

use cutrace_format::fit;

use super::block::{Backing, Block, Key};

/// The host runs ahead of the device, so damage may be seen in a block that is long gone.
const REMEMBERED: usize = 16_384;
/// No allocation lies this low, which settles most of a launch's arguments at once.
const LOWEST_ADDRESS: u64 = 1 << 32;
const HIGHEST_ADDRESS: u64 = 1 << 57;

pub struct Table {
    blocks: BTreeMap<u64, Box<Block>>,
    released: VecDeque<Box<Block>>,
}

impl Table {
    pub const fn new() -> Self {
        Self { blocks: BTreeMap::new(), released: VecDeque::new() }
    }

    pub fn insert(&mut self, block: Block) {
        self.blocks.insert(block.base, Box::new(block));
    }

    /// Takes a block out, but remembers it.
    pub fn release(&mut self, key: Key) -> Option<Block> {
        self.get(key)?;
        let block = self.blocks.remove(&key.base)?;
        if self.released.len() == REMEMBERED {
            self.released.pop_back();
        }
        let copy = (*block).clone();
        self.released.push_front(block);
        Some(copy)
    }

    pub fn get(&self, key: Key) -> Option<&Block> {
        self.blocks.get(&key.base).map(Box::as_ref).filter(|block| block.generation == key.generation)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Block> {
        self.blocks.get_mut(&key.base).map(Box::as_mut).filter(|block| block.generation == key.generation)
    }

    /// The block of that generation which starts at `start`, also if it was released.
    pub fn recall(&mut self, start: u64, generation: u64) -> Option<&mut Block> {
        let present = self.blocks.range_mut(..=start).next_back().map(|(_, block)| block);
        present.into_iter().chain(&mut self.released).map(Box::as_mut).find(|block| block.generation == generation)
    }

    /// The last released block that held `address`.
    pub fn released_at(&self, address: u64) -> Option<&Block> {
        self.released.iter().map(Box::as_ref).find(|block| address.wrapping_sub(block.start()) < block.size)
    }

    /// The block, present or released lately, whose allocation began at `base` when the clock read `clock`.
    pub fn began_at(&self, base: u64, clock: u64) -> Option<&Block> {
        let all = self.blocks.get(&base).into_iter().chain(&self.released).map(Box::as_ref);
        all.filter(|block| block.base == base && block.backing != Backing::Spacer)
            .find(|block| block.generation < clock)
    }

    /// The block whose allocation, zones included, holds `address`.
    pub fn holding(&self, address: u64) -> Option<&Block> {
        if !(LOWEST_ADDRESS..HIGHEST_ADDRESS).contains(&address) {
            return None;
        }
        let (_, block) = self.blocks.range(..=address).next_back()?;
        (address < block.allocation_end()).then_some(block)
    }

    pub fn holding_mut(&mut self, address: u64) -> Option<&mut Block> {
        self.get_mut(self.holding(address)?.key())
    }

    /// The block whose apron is this one's front zone.
    pub fn apron_before(&self, block: &Block) -> Option<&Block> {
        self.holding(block.base - 1).filter(|before| before.has_apron() && block.layout.lead == 0)
    }

    /// The block that an access which starts in one of the allocations was meant for.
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

    /// The blocks whose allocations reach into the range.
    pub fn overlapping(&self, start: u64, end: u64) -> Vec<Key> {
        let lower = self.blocks.range(..end).rev().map(|(_, block)| block);
        lower.take_while(|block| block.allocation_end() > start).map(|block| block.key()).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values().map(Box::as_ref)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.blocks.values_mut().map(Box::as_mut)
    }
}
