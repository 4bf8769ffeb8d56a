//! Adds up blocks by stack, and lists them while there is room.

use std::cmp::Reverse;

use cutrace_format::inventory::{ListedBlock, Origin, Rows, Sheet, Stamp, Total};

use crate::heap::span::{self, Slot};
use crate::heap::word::Family;
use crate::sys::table::Table;

/// How much an inventory has to look at.
pub fn heap_slots() -> u64 {
    span::all().map(|span| span.words.len() as u64).sum()
}

pub struct Tally {
    totals: Vec<Total>,
    /// Indices into `totals`, by region and stack.
    indices: Table<u32>,
    list: Rows,
    most_list_sheets: usize,
    lists_all: bool,
}

impl Tally {
    pub fn new(most_list_sheets: usize) -> Self {
        Self { totals: Vec::new(), indices: Table::new(), list: Rows::default(), most_list_sheets, lists_all: true }
    }

    #[inline]
    pub fn add(&mut self, block: ListedBlock) {
        let (region, stack) = (block.origin.region(), block.stack);
        let key = (region as u64 + 1) << 32 | u64::from(stack);
        let index = self.indices.get(key).copied().unwrap_or_else(|| {
            let index = self.totals.len() as u32;
            self.indices.insert(key, index);
            self.totals.push(Total { region, stack, blocks: 0, bytes: 0 });
            index
        });
        let total = &mut self.totals[index as usize];
        total.blocks += 1;
        total.bytes = total.bytes.saturating_add(block.size);

        if self.list.full_sheets() < self.most_list_sheets {
            self.list.push_block(block);
        } else {
            self.lists_all = false;
        }
    }

    /// The largest blocks come first, so that a short list has them. This takes no lock: descriptors and
    /// their words are never freed.
    pub fn add_heap(&mut self) {
        let block_size = |span: &'static span::Span| span.stride.max(span.slot(0).map_or(0, Slot::size));
        let mut spans: Vec<_> = span::all().map(|span| (block_size(span), span)).collect();
        spans.sort_unstable_by_key(|(size, _)| Reverse(*size));
        for (_, span) in spans {
            span.slots().filter_map(live_block).for_each(|block| self.add(block));
        }
    }

    pub fn lists_all(&self) -> bool {
        self.lists_all
    }

    pub fn into_sheets(self, stamp: Stamp) -> impl Iterator<Item = Sheet> {
        let mut totals = Rows::default();
        self.totals.iter().for_each(|total| totals.push_total(total));
        Rows::into_sheets(stamp, totals, self.list)
    }
}

#[inline]
fn live_block(slot: Slot) -> Option<ListedBlock> {
    let mut word = slot.word();
    while word.is_live() {
        let block = slot.snapshot();
        // Another thread may have freed or resized it between the two looks.
        if block.word == word {
            let origin = match word.family() {
                Family::Malloc => Origin::Malloc,
                Family::New => Origin::New,
                Family::NewArray => Origin::NewArray,
            };
            let (start, size) = (block.start as u64, block.size as u64);
            return Some(ListedBlock { start, size, stack: word.allocated_at(), origin });
        }
        word = block.word;
    }
    None
}
