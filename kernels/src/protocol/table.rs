//! The table of blocks, in which a twin looks up an address by bisection.

use std::ops::Range;

const UNLISTED: u64 = 0;
const LIVE: u64 = 1;
/// Nothing is known, so nothing is reported.
const UNKNOWN: u64 = 2;
pub const MARGIN: u64 = 3;
pub const FREED: u64 = 4;
const ROW_BYTES: usize = 32;
const KIND_BITS: u32 = 3;
const KIND_MASK: u64 = 7;

/// From, to, clock and kind, check word.
type Row = [u64; 4];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Block {
    pub start: u64,
    pub size: u64,
    /// How many bytes before the block belong to nobody.
    pub front: u64,
    /// How many bytes after it do.
    pub tail: u64,
    /// When it was allocated. A launch with a lower [`Launch::clock`](super::Launch) ignores it.
    pub allocated: u64,
    /// When it was freed, which leaves its margins as they were for earlier launches.
    /// List a freed block only for as long as its memory cannot be given out again.
    pub freed: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct Table {
    /// The header, then the rows.
    rows: Vec<Row>,
}

/// Where an argument points.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Aim {
    /// The addresses that need no second look.
    pub passing: Range<u64>,
    pub is_block: bool,
}

impl Table {
    /// `mailbox` is the device's address of the [`Mailbox`](super::Mailbox). The blocks may come in any order.
    /// Those that do not fit into `room` bytes, at up to 128 each, are left unchecked.
    pub fn new(mailbox: u64, blocks: impl IntoIterator<Item = Block>, room: usize) -> Self {
        let mut blocks: Vec<Block> = blocks.into_iter().collect();
        blocks.sort_unstable_by_key(|block| block.start);
        let mut table = Self { rows: vec![[0; 4]] };
        let mut blocks = blocks.iter().peekable();
        while let Some(block) = blocks.next() {
            let end = block.start.saturating_add(block.size);
            let next = blocks.peek().map_or(u64::MAX, |next| next.start);
            table.extend(block.start.saturating_sub(block.front), UNLISTED, 0);
            table.extend(block.start, MARGIN, block.allocated);
            match block.freed {
                Some(freed) => table.extend(end.min(next), FREED, freed),
                None => table.extend(end, LIVE, block.allocated),
            }
            table.extend(end.saturating_add(block.tail).min(next), MARGIN, block.allocated);
        }
        table.extend(u64::MAX, UNLISTED, 0);
        let most = (room / ROW_BYTES).max(2);
        if table.rows.len() > most {
            table.rows.truncate(most.saturating_sub(1));
            table.extend(u64::MAX, UNKNOWN, 0);
        }
        let count = table.rows.len().saturating_sub(1) as u64;
        if let Some(header) = table.rows.first_mut() {
            *header = [count, mailbox, 0, 0];
        }
        table
    }

    /// What to store where twins read it, aligned to 32 bytes.
    pub fn words(&self) -> &[u64] {
        self.rows.as_flattened()
    }

    /// Describes the addresses from the end of the last row up to `to`, if there are any.
    fn extend(&mut self, to: u64, kind: u64, clock: u64) {
        let from = self.rows.last().map_or(0, |[_, to, ..]| *to);
        if from < to {
            let state = clock << KIND_BITS | kind;
            self.rows.push([from, to, state, from ^ to ^ state]);
        }
    }

    pub(crate) fn aim(&self, pointer: u64) -> Aim {
        let rows = self.rows.get(1..).unwrap_or_default();
        let index = rows.partition_point(|[_, to, ..]| *to <= pointer);
        let aim_at = |index: usize| match *rows.get(index)? {
            [from, to, state, _] if state & KIND_MASK == LIVE => Some(Aim { passing: from..to, is_block: true }),
            [from, _, state, _] if state & KIND_MASK == FREED => Some(Aim { passing: from..from, is_block: true }),
            _ => None,
        };
        match rows.get(index) {
            // An end pointer, or one that counts from one.
            Some([_, _, state, _]) if state & KIND_MASK == MARGIN => {
                let (before, after) = (index.checked_sub(1).and_then(aim_at), aim_at(index.saturating_add(1)));
                before.or(after).unwrap_or_default()
            }
            Some([from, to, ..]) => aim_at(index).unwrap_or(Aim { passing: *from..*to, is_block: false }),
            None => Aim::default(),
        }
    }
}
