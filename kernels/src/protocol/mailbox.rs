//! The ring in host memory to which twins post stray accesses.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::table::{FREED, MARGIN};
use super::{BLOCK, FIRST_OBJECT, PIECE};

const RECORDS: u64 = 512;
/// Stands where a record otherwise has the kind of the table's row.
const PAST_SHARED_MEMORY: u64 = 5;
/// A record's first word is its number plus one, which the device writes last. This is added once it has been read.
const TAKEN: u64 = 1 << 32;

/// Valid when all zero. It serves one device, since atomic operations on host memory reach no further.
#[repr(C)]
pub struct Mailbox {
    reserved: AtomicU64,
    lost: AtomicU64,
    _rest_of_the_devices_line: [AtomicU64; 14],
    consumed: AtomicU64,
    _rest_of_the_hosts_line: [AtomicU64; 15],
    records: [[AtomicU64; 16]; RECORDS as usize],
}

/// The first stray access of one site.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stray {
    /// The launch's.
    pub clock: u64,
    /// The launch's.
    pub tag: u32,
    /// An index into [`Twin::sites`](crate::Twin::sites).
    pub site: usize,
    /// Has no meaning for shared and local memory.
    pub address: u64,
    pub size: u32,
    pub thread: [u32; 3],
    pub block: [u32; 3],
    pub landing: Landing,
    /// The block or piece of the argument that the address came from. It is empty if that block was freed.
    pub origin: Option<Range<u64>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landing {
    /// The access starts `offset` bytes into one of [`Twin::objects`](crate::Twin::objects), which has `size` bytes.
    Outside { object: usize, offset: i64, size: u64 },
    /// Some of it is outside the piece that its argument points at. The table was not asked.
    OutsidePiece,
    /// Some of it is in a block's margin.
    Margin,
    /// Some of it is in a freed block.
    Freed,
    /// Some of it is in memory that the table does not list.
    Unlisted,
}

impl Mailbox {
    /// Takes what has arrived. With nothing there, this costs two loads. Only one thread may drain at a time.
    pub fn drain(&self, mut each: impl FnMut(Stray)) {
        let first = self.consumed.load(Relaxed);
        let end = self.reserved.load(Acquire).min(first.saturating_add(RECORDS));
        let mut is_unbroken = true;
        for number in first..end {
            let Some(record @ [ready, ..]) = self.records.get((number % RECORDS) as usize) else { return };
            let next = number.saturating_add(1);
            if ready.load(Acquire) == next {
                each(decode(record));
                ready.store(next | TAKEN, Relaxed);
            }
            // A fault can end a thread between reserving and writing, so later records must not wait for it.
            let state = ready.load(Relaxed);
            is_unbroken &= state == next | TAKEN || state & !TAKEN > next;
            if is_unbroken {
                self.consumed.store(next, Release);
            }
        }
    }

    /// Whether a stray access ever found the ring full.
    pub fn has_lost_any(&self) -> bool {
        self.lost.load(Relaxed) != 0
    }
}

fn decode(record: &[AtomicU64; 16]) -> Stray {
    let words = record.each_ref().map(|word| word.load(Relaxed));
    let [_, x, y, z, clock, tag, _, start, length, object, _, address, access, _, site, _] = words;
    let halves = |word: u64| (word as u32, (word >> 32) as u32);
    let (tag, site, object, (size, kind)) = (tag as u32, site as u32, object as u32, halves(access));
    let outside = |object: u32| Landing::Outside {
        object: object as usize,
        offset: address.wrapping_sub(start) as i64,
        size: length,
    };
    let landing = match (object.checked_sub(FIRST_OBJECT), u64::from(kind)) {
        _ if object == PIECE => Landing::OutsidePiece,
        (Some(object), _) => outside(object),
        (None, PAST_SHARED_MEMORY) => outside(0),
        (None, MARGIN) => Landing::Margin,
        (None, FREED) => Landing::Freed,
        (None, _) => Landing::Unlisted,
    };
    Stray {
        clock,
        tag,
        site: site as usize,
        address,
        size,
        thread: [x, y, z].map(|word| halves(word).0),
        block: [x, y, z].map(|word| halves(word).1),
        landing,
        origin: [BLOCK, PIECE].contains(&object).then_some(start..start.saturating_add(length)),
    }
}
