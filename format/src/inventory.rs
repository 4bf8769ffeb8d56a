//! The live blocks as the allocator itself counts them, for a reader that lacks their events.
//!
//! An inventory has the totals of every allocation stack, and then lists single blocks, as many as it
//! has room for. The totals alone say who holds the memory. The list lets a replay go on from there,
//! since a free names only its address.
//!
//! It is cut into [`Sheet`]s, each an [`Extension`](crate::extension::Extension) by itself. They lie in
//! definition chunks of the stream [`STREAM`], the only records whose slots are used again. An inventory
//! counts once all its sheets of totals are there; any part of its list is valid.

use serde::{Deserialize, Serialize};

use crate::StackId;
use crate::finding::Region;

/// The stream of the chunks that hold inventories, which no other writer has.
pub const STREAM: u32 = u32::MAX - 1;
/// A sheet is closed once its rows have this many bytes.
pub const SHEET_BYTES: usize = 4000;
/// Either kind of row has two 64-bit numbers, a 32-bit one and a variant.
const LONGEST_ROW: usize = 10 + 10 + 5 + 1;

/// When an inventory was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    /// It has what the events before this epoch left, and perhaps what other threads did meanwhile.
    pub epoch: u64,
    /// Microseconds since the process image's start.
    pub micros: u64,
    /// The process image is ending.
    pub is_final: bool,
}

/// A part of an inventory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sheet {
    pub stamp: Stamp,
    /// From 0.
    pub number: u32,
    /// The first so many sheets hold [`Total`]s, and the rest [`ListedBlock`]s.
    pub sheets_of_totals: u32,
    /// In postcard's encoding, back to back.
    pub rows: Vec<u8>,
}

/// What one allocation stack holds of one kind of memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Total {
    pub region: Region,
    pub stack: StackId,
    pub blocks: u64,
    pub bytes: u64,
}

/// The kind of call that made a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    Malloc,
    New,
    NewArray,
    Device,
    Pinned,
    Managed,
    /// Virtual device memory, or another process's block.
    Mapping,
    /// Host memory that was pinned where it is.
    Registration,
}

impl Origin {
    pub fn region(self) -> Region {
        match self {
            Self::Malloc | Self::New | Self::NewArray => Region::Heap,
            Self::Device | Self::Mapping => Region::Device,
            Self::Pinned | Self::Registration => Region::Pinned,
            Self::Managed => Region::Managed,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct ListedBlock {
    pub start: u64,
    pub size: u64,
    pub stack: StackId,
    pub origin: Origin,
}

/// A block as a sheet holds it. Neighbours in a span are evenly spaced and often have one stack, so the
/// step between two starts and the stack are given as their changes from the row before.
#[derive(Serialize, Deserialize)]
struct BlockRow {
    step_change: i64,
    size: u64,
    stack_change: i32,
    origin: Origin,
}

/// What the next [`BlockRow`] is relative to. All zero at the top of a sheet.
#[derive(Default)]
struct Previous {
    start: u64,
    step: u64,
    stack: StackId,
}

impl Previous {
    fn encode(&mut self, ListedBlock { start, size, stack, origin }: ListedBlock) -> BlockRow {
        let step = start.wrapping_sub(self.start);
        let step_change = step.wrapping_sub(self.step) as i64;
        let stack_change = stack.wrapping_sub(self.stack) as i32;
        *self = Self { start, step, stack };
        BlockRow { step_change, size, stack_change, origin }
    }

    fn decode(&mut self, row: BlockRow) -> ListedBlock {
        self.step = self.step.wrapping_add_signed(row.step_change);
        self.start = self.start.wrapping_add(self.step);
        self.stack = self.stack.wrapping_add_signed(row.stack_change);
        ListedBlock { start: self.start, size: row.size, stack: self.stack, origin: row.origin }
    }
}

/// Rows of one kind, cut into the content of sheets.
#[derive(Default)]
pub struct Rows {
    full: Vec<Vec<u8>>,
    open: Vec<u8>,
    previous: Previous,
}

impl Rows {
    pub fn push_total(&mut self, total: &Total) {
        self.push(total);
    }

    #[inline]
    pub fn push_block(&mut self, block: ListedBlock) {
        let row = self.previous.encode(block);
        self.push(&row);
    }

    #[inline]
    fn push(&mut self, row: &impl Serialize) {
        let mut buffer = [0; LONGEST_ROW];
        self.open.extend_from_slice(postcard::to_slice(row, &mut buffer).unwrap_or_default());
        if self.open.len() >= SHEET_BYTES {
            self.full.push(std::mem::take(&mut self.open));
            self.previous = Previous::default();
        }
    }

    pub fn full_sheets(&self) -> usize {
        self.full.len()
    }

    /// An inventory's sheets, in order. There is one of totals even if nothing is live.
    pub fn into_sheets(stamp: Stamp, totals: Self, list: Self) -> impl Iterator<Item = Sheet> {
        let sheets_of_totals = totals.full.len() as u32 + 1;
        let last_of_list = Some(list.open).filter(|rows| !rows.is_empty());
        let contents = totals.full.into_iter().chain([totals.open]).chain(list.full).chain(last_of_list);
        contents.zip(0..).map(move |(rows, number)| Sheet { stamp, number, sheets_of_totals, rows })
    }
}

impl Sheet {
    pub fn has_totals(&self) -> bool {
        self.number < self.sheets_of_totals
    }

    /// None on a sheet of the list.
    pub fn totals(&self) -> impl Iterator<Item = Total> + '_ {
        decoded(if self.has_totals() { &self.rows } else { &[] })
    }

    /// None on a sheet of totals.
    pub fn blocks(&self) -> impl Iterator<Item = ListedBlock> + '_ {
        let mut previous = Previous::default();
        decoded(if self.has_totals() { &[] } else { &self.rows }).map(move |row| previous.decode(row))
    }
}

fn decoded<'a, T: Deserialize<'a>>(mut rows: &'a [u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        let (row, rest) = postcard::take_from_bytes(rows).ok()?;
        rows = rest;
        Some(row)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sheet_decodes_by_itself() {
        let block = |index: u64| ListedBlock {
            start: if index.is_multiple_of(97) { u64::MAX - index } else { 48 * index },
            size: index % 300,
            stack: (index as StackId / 7).wrapping_mul(0x9e37_79b9),
            origin: Origin::New,
        };
        let total = |stack: StackId| Total {
            region: Region::Device,
            stack: StackId::MAX - stack,
            blocks: u64::MAX,
            bytes: u64::MAX,
        };
        let (mut totals, mut list) = (Rows::default(), Rows::default());
        (0..1000).for_each(|stack| totals.push_total(&total(stack)));
        (0..5000).for_each(|index| list.push_block(block(index)));
        let stamp = Stamp { epoch: 1, micros: 2, is_final: false };
        let sheets: Vec<_> = Rows::into_sheets(stamp, totals, list).collect();
        assert!(sheets[0].sheets_of_totals > 1 && sheets.len() > 8);
        assert!(sheets.iter().flat_map(Sheet::totals).eq((0..1000).map(total)));
        assert!(sheets.iter().flat_map(Sheet::blocks).eq((0..5000).map(block)));
    }
}
