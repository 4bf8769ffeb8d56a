//! Blocks by the page that they start in.
//!
//! A page has a bit for each 16 bytes, set where a block starts. The set bits before an address are its
//! *rank*: its index in the page's *run* of blocks. All runs lie in one vector.
//!
//! ```text
//! starts:  1 0 0 1 0 1 0 0 ...
//!          |     |   |
//! runs:  [ A     B   C  spare ][ another page's ] ...
//! ```

use super::block::Block;
use super::hardware::{extend_on_huge_pages, prefetch};

pub(super) const PAGE_SHIFT: u32 = 12;
/// No two blocks start within the same 16 bytes.
const GRANULE_SHIFT: u32 = 4;
const GRANULES: usize = 1 << (PAGE_SHIFT - GRANULE_SHIFT);
const WORDS: usize = GRANULES / 64;

/// Where a block was once seen. Any hint may be given, since it is checked; a right one spares the lookup.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hint {
    page: u32,
    rank: u32,
}

#[derive(Clone, Default)]
#[repr(align(64))]
struct Page {
    starts: [u64; WORDS],
    /// How many blocks start in the words before each.
    before: [u8; WORDS],
    /// Its run, by address: where that begins, how many blocks it has, and how many fit.
    first: usize,
    count: usize,
    room: usize,
}

impl Page {
    #[inline]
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

    fn toggle(&mut self, address: u64, added: i8) {
        let (word, bit) = Self::bit(address);
        self.starts[word] ^= bit;
        self.before[word + 1..].iter_mut().for_each(|count| *count = count.wrapping_add_signed(added));
        self.count = self.count.wrapping_add_signed(added.into());
    }

    /// Whether `block` ends in this page, with just `starts` blocks up to its last granule.
    /// Unlike a look at the next block, this costs no cache miss.
    #[inline]
    fn ends_within(&self, block: &Block, starts: usize) -> bool {
        let last = block.limit() - 1;
        let (rank, taken) = self.rank(last);
        (last >> PAGE_SHIFT == block.start >> PAGE_SHIFT) & (rank + usize::from(taken) == starts)
    }
}

/// Numbered pages. Which addresses a number stands for is the caller's business.
#[derive(Clone, Default)]
pub(super) struct Pages {
    pages: Vec<Page>,
    runs: Vec<Block>,
    /// The starts of unused runs, by the logarithm of their room.
    spare_runs: [Vec<usize>; GRANULES.ilog2() as usize + 1],
}

impl Pages {
    /// Adds empty pages, and returns the first one's number.
    pub fn add(&mut self, count: usize) -> usize {
        extend_on_huge_pages(&mut self.pages, count, Page::default());
        self.pages.len() - count
    }

    /// By address.
    #[inline]
    pub fn blocks(&self, page: usize) -> &[Block] {
        &self.runs[self.pages[page].first..][..self.pages[page].count]
    }

    /// The blocks that start at or before `address`, and the rest.
    #[inline]
    pub fn split(&self, page: usize, address: u64) -> (&[Block], &[Block]) {
        let (rank, taken) = self.pages[page].rank(address);
        let blocks = self.blocks(page);
        blocks.split_at(rank + usize::from(taken && blocks[rank].start <= address))
    }

    /// Where a block that starts at `address` would be.
    #[inline]
    pub fn hint(&self, page: usize, address: u64) -> Hint {
        Hint { page: page as u32, rank: self.pages[page].rank(address).0 as u32 }
    }

    #[inline(always)]
    fn index_in_runs(&self, hint: Hint) -> Option<usize> {
        let (page, rank) = (self.pages.get(hint.page as usize)?, hint.rank as usize);
        (rank < page.count).then_some(page.first + rank)
    }

    #[inline(always)]
    pub fn get(&self, hint: Hint) -> Option<&Block> {
        self.runs.get(self.index_in_runs(hint)?)
    }

    /// The block's start must stay as it is.
    #[inline(always)]
    pub fn get_mut(&mut self, hint: Hint) -> Option<&mut Block> {
        let index = self.index_in_runs(hint)?;
        self.runs.get_mut(index)
    }

    /// Starts to load a page into the cache, and begins a hint for [`Self::fetch_block`].
    #[inline]
    pub fn fetch_page(&self, page: usize) -> Hint {
        prefetch(self.pages.as_ptr().wrapping_add(page));
        Hint { page: page as u32, rank: 0 }
    }

    /// Starts to load the block at `address`, and completes the hint.
    #[inline]
    pub fn fetch_block(&self, address: u64, hint: &mut Hint) {
        if let Some(page) = self.pages.get(hint.page as usize) {
            let (rank, _) = page.rank(address);
            prefetch(self.runs.as_ptr().wrapping_add(page.first + rank));
            hint.rank = rank as u32;
        }
    }

    /// Puts `block` in the place of the hinted one, which starts where it does, if it plainly overlaps no other.
    #[inline(always)]
    pub fn replace(&mut self, hint: Hint, block: Block) -> Option<Block> {
        let is_clear = self.pages[hint.page as usize].ends_within(&block, hint.rank as usize + 1);
        let old = self.get_mut(hint).filter(|old| is_clear | (block.size <= old.size))?;
        Some(std::mem::replace(old, block))
    }

    /// Whether its page alone shows that `block` overlaps no block outside its own granule.
    pub fn has_room_for(&self, page: usize, block: &Block) -> bool {
        let (rank, taken) = self.pages[page].rank(block.start);
        self.pages[page].ends_within(block, rank + usize::from(taken))
            && self.blocks(page)[..rank].last().is_some_and(|lower| lower.limit() <= block.start)
    }

    /// Returns the block that started in the same granule.
    pub fn put(&mut self, page: usize, block: Block) -> Option<Block> {
        let (rank, taken) = self.pages[page].rank(block.start);
        if taken {
            return Some(std::mem::replace(&mut self.runs[self.pages[page].first + rank], block));
        }
        if self.pages[page].count == self.pages[page].room {
            self.enlarge(page, block);
        }
        let Page { first, count, .. } = self.pages[page];
        self.runs.copy_within(first + rank..first + count, first + rank + 1);
        self.runs[first + rank] = block;
        self.pages[page].toggle(block.start, 1);
        None
    }

    fn enlarge(&mut self, page: usize, filler: Block) {
        let Page { first, count, .. } = self.pages[page];
        let room = (2 * count).max(1);
        let moved = self.spare_runs[room.ilog2() as usize].pop().unwrap_or_else(|| {
            extend_on_huge_pages(&mut self.runs, room, filler);
            self.runs.len() - room
        });
        self.runs.copy_within(first..first + count, moved);
        self.give_up_run(page);
        (self.pages[page].first, self.pages[page].room) = (moved, room);
    }

    fn give_up_run(&mut self, page: usize) {
        let Page { first, room, .. } = &mut self.pages[page];
        if let Some(size) = std::mem::take(room).checked_ilog2() {
            self.spare_runs[size as usize].push(*first);
        }
    }

    pub fn remove(&mut self, page: usize, address: u64) -> Option<Block> {
        let (rank, _) = self.pages[page].rank(address);
        let Page { first, count, .. } = self.pages[page];
        let block = *self.blocks(page).get(rank).filter(|block| block.start == address)?;
        self.runs.copy_within(first + rank + 1..first + count, first + rank);
        self.pages[page].toggle(address, -1);
        if count == 1 {
            self.give_up_run(page);
        }
        Some(block)
    }
}
