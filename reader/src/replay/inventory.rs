//! Mends a replay's memory with the allocator's own inventories, after events were lost.
//!
//! ```text
//! events        ....lost....................=========================|  the end
//! inventories        ^          ^              ^           ^
//! certain            |          |              ======================
//! ```
//!
//! At an inventory the memory starts afresh. Listed blocks are known one by one; the rest of each stack's
//! total is *unlisted*. The memory then stays certain until more events are missing, or until a free
//! names no known block while there are unlisted ones: some total is then too high, and nobody knows which.

use cutrace_format::StackId;
use cutrace_format::extension::Extension;
use cutrace_format::finding::Region;
use cutrace_format::inventory::{ListedBlock, Origin, Sheet, Stamp, Total};
use foldhash::HashMap;

use super::family::Family;
use super::{Block, Memory};
use crate::trace::Trace;

/// The sheets of one inventory, among which are all of its totals.
pub(crate) struct Inventory<'a> {
    pub stamp: Stamp,
    sheets: Vec<&'a Sheet>,
}

impl<'a> Inventory<'a> {
    /// A trace's inventories, the latest first.
    pub fn all_of(trace: &'a Trace) -> Vec<Self> {
        let sheet = |extension: &'a Extension| match extension {
            Extension::Inventory(sheet) => Some(sheet),
            _ => None,
        };
        let mut sheets: Vec<_> = trace.records().extensions.iter().filter_map(sheet).collect();
        sheets.sort_by_key(|sheet| (sheet.stamp, sheet.number));
        sheets.dedup_by_key(|sheet| (sheet.stamp, sheet.number));
        let has_every_total = |sheets: &&[&Sheet]| {
            sheets.iter().filter(|sheet| sheet.has_totals()).count() == sheets[0].sheets_of_totals as usize
        };
        let whole = sheets.chunk_by(|one, next| one.stamp == next.stamp).filter(has_every_total);
        whole.rev().map(|sheets| Self { stamp: sheets[0].stamp, sheets: sheets.to_vec() }).collect()
    }
}

/// Why a replay's live memory may not be the real one.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Doubt {
    /// Events that no inventory makes up for are missing, up to this epoch.
    pub lost_until: Option<u64>,
    /// The frees of unknown blocks since the last inventory.
    pub unknown_frees: u64,
    /// The time of the last inventory.
    pub counted_micros: Option<u64>,
}

impl Doubt {
    pub fn lose_until(&mut self, epoch: u64) {
        self.lost_until = self.lost_until.max(Some(epoch));
    }
}

/// The part of each total that no known block accounts for yet.
struct Unlisted(HashMap<(&'static str, StackId), Total>);

impl Unlisted {
    fn key(region: Region, stack: StackId) -> (&'static str, StackId) {
        (region.name(), stack)
    }

    /// Returns false if the block's stack has no such memory left.
    fn take(&mut self, block: &Block) -> bool {
        match self.0.get_mut(&Self::key(block.region, block.stack)) {
            Some(total) if total.blocks > 0 && total.bytes >= block.size => {
                total.blocks -= 1;
                total.bytes -= block.size;
                true
            }
            _ => false,
        }
    }
}

fn block_of(listed: ListedBlock) -> Block {
    let family = match listed.origin {
        Origin::Malloc => Family::Malloc,
        Origin::New => Family::New,
        Origin::NewArray => Family::NewArray,
        Origin::Device | Origin::Pinned | Origin::Managed => Family::Cuda,
        Origin::Mapping => Family::Mapping,
        Origin::Registration => Family::Registration,
    };
    Block::new(listed.start, listed.size, listed.stack, listed.origin.region(), family)
}

impl Memory {
    /// Whether the live blocks and the unlisted totals together are what the process had.
    #[inline]
    pub(crate) fn is_certain(&self) -> bool {
        self.doubt.lost_until.is_none() && (self.doubt.unknown_frees == 0 || self.unlisted.is_empty())
    }

    /// The memory as the inventory has it.
    pub(super) fn recounted(&self, inventory: &Inventory) -> Self {
        let Inventory { stamp, sheets } = inventory;
        let totals = sheets.iter().flat_map(|sheet| sheet.totals());
        let totals = totals.filter(|total| !self.pool_stacks.contains(&total.stack));
        let mut unlisted = Unlisted(totals.map(|total| (Unlisted::key(total.region, total.stack), total)).collect());

        let listed = sheets.iter().flat_map(|sheet| sheet.blocks()).map(block_of);
        // What the events have shown stands in for a list that is short, unless frees may be missing.
        let replayed = self.live().filter(|_| self.doubt.lost_until.is_none()).copied();
        let mut memory = self.without_blocks();
        for block in listed.chain(replayed) {
            if memory.has_room_for(&block) && unlisted.take(&block) {
                memory.restore(block);
            }
        }

        memory.unlisted = unlisted.0.into_values().filter(|total| total.blocks > 0 || total.bytes > 0).collect();
        let lost_until = self.doubt.lost_until.filter(|epoch| *epoch >= stamp.epoch && !stamp.is_final);
        memory.doubt = Doubt { lost_until, unknown_frees: 0, counted_micros: Some(stamp.micros) };
        memory
    }
}
