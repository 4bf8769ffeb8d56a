//! Keeps inventories in a bounded number of record slots, which it uses again and again.
//!
//! ```text
//! oldest                                                          newest
//! [totals] [totals] [totals]  ...  [totals][list][list]  [totals][list][list]
//! ```
//!
//! Only the newest few keep their lists. Once the shelf is full, the totals are thinned where they lie
//! closest in time, so that the history stays even over the whole run.

#![forbid(unsafe_code)]

use cutrace_format::chunk::{CHUNK_HEADER_BYTES, CONTENT_BYTES, ChunkHeader, ChunkKind, Commit};
use cutrace_format::extension::{self, Extension};
use cutrace_format::inventory::{SHEET_BYTES, STREAM, Sheet};

use super::file::{Claim, TraceFile};
use super::slot::ChunkSlot;
use crate::arch::PAGE;

/// The shelf takes one in this many of the slots for records, and at most [`MOST_SLOTS`].
const SHARE_OF_RECORDS: u32 = 4;
const MOST_SLOTS: u32 = 256;
/// One list takes at most one in this many of the shelf's slots.
const SHARE_OF_LIST: usize = 3;
const LISTS_KEPT: usize = 3;
const SHEETS_PER_SLOT: usize = CONTENT_BYTES / SHEET_BYTES;

/// The slots of one inventory.
struct Shelved {
    micros: u64,
    /// The last may hold the start of the list too.
    totals: Vec<ChunkSlot>,
    list: Vec<ChunkSlot>,
}

#[derive(Default)]
pub struct Shelf {
    /// The oldest first.
    inventories: Vec<Shelved>,
    /// What these hold is outdated, though still valid.
    spare: Vec<ChunkSlot>,
    claimed: usize,
    chunks_written: u32,
}

fn most_slots(file: &TraceFile) -> usize {
    MOST_SLOTS.min((file.header.slots - file.header.event_slots) / SHARE_OF_RECORDS) as usize
}

/// How many sheets an inventory's list may have.
pub fn longest_list(file: &TraceFile) -> usize {
    most_slots(file) / SHARE_OF_LIST * SHEETS_PER_SLOT
}

impl Shelf {
    /// Stores as many of an inventory's sheets as there is room for, and returns whether that was all.
    pub fn store(&mut self, file: &TraceFile, sheets: impl Iterator<Item = Sheet>) -> bool {
        let mut sheets = sheets.peekable();
        let Some(first) = sheets.peek() else { return true };
        if first.sheets_of_totals as usize > most_slots(file) * SHEETS_PER_SLOT {
            return false;
        }
        let mut shelved = Shelved { micros: first.stamp.micros, totals: Vec::new(), list: Vec::new() };
        for older in self.inventories.iter_mut().rev().skip(LISTS_KEPT - 1) {
            self.spare.append(&mut older.list);
        }
        let frame = |sheet: Sheet| {
            let has_totals = sheet.has_totals();
            (has_totals, extension::alone(ChunkKind::Definitions, &Extension::Inventory(sheet)))
        };
        let mut records = sheets.map(frame).peekable();
        let mut is_whole = true;
        while is_whole && let Some((has_totals, mut body)) = records.next() {
            while let Some((_, record)) = records.next_if(|(_, record)| body.len() + record.len() <= CONTENT_BYTES) {
                body.extend_from_slice(&record);
            }
            let Some(mut slot) = self.take_slot(file, has_totals) else {
                is_whole = false;
                break;
            };
            is_whole = self.write(file, &mut slot, &body);
            if has_totals { shelved.totals.push(slot) } else { shelved.list.push(slot) }
        }
        if !shelved.totals.is_empty() {
            self.inventories.push(shelved);
        }
        is_whole
    }

    fn write(&mut self, file: &TraceFile, slot: &mut ChunkSlot, body: &[u8]) -> bool {
        let end = (CHUNK_HEADER_BYTES + body.len()).next_multiple_of(PAGE);
        if end > PAGE && !file.secure(slot, PAGE..end) {
            return false;
        }
        slot.open(&ChunkHeader::open(ChunkKind::Definitions, STREAM, self.chunks_written, 0));
        slot.content()[..body.len()].copy_from_slice(body);
        slot.publish(Commit::new(body.len(), 0, 0));
        self.chunks_written = self.chunks_written.wrapping_add(1);
        true
    }

    fn take_slot(&mut self, file: &TraceFile, for_totals: bool) -> Option<ChunkSlot> {
        if self.spare.is_empty()
            && let Some(slot) = self.claim(file)
        {
            return Some(slot);
        }
        if self.spare.is_empty() {
            self.make_room(for_totals);
        }
        self.spare.pop()
    }

    fn claim(&mut self, file: &TraceFile) -> Option<ChunkSlot> {
        if self.claimed >= most_slots(file) {
            return None;
        }
        let slot = file.claim(Claim::Definitions)?;
        self.claimed += 1;
        Some(slot)
    }

    /// Gives up what is worth least. The first and the last totals go only for newer totals.
    fn make_room(&mut self, for_totals: bool) {
        if let Some(oldest) = self.inventories.iter_mut().find(|inventory| !inventory.list.is_empty()) {
            return self.spare.append(&mut oldest.list);
        }
        let gaps = self.inventories.windows(3).map(|three| three[2].micros.saturating_sub(three[0].micros));
        let index = match gaps.enumerate().min_by_key(|(_, gap)| *gap) {
            Some((before, _)) => before + 1,
            None if for_totals && !self.inventories.is_empty() => 0,
            None => return,
        };
        self.spare.append(&mut self.inventories.remove(index).totals);
    }
}
