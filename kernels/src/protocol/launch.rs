//! The extra argument of a twin. The twin finds its bounds there ready for comparing, so they take no registers.

use std::ops::Range;

use super::table::{Aim, Table};
use super::{BLOCK, NO_OBJECT, PIECE};

const HEADER_WORDS: usize = 3;
/// Each word of an argument adds a little to every launch.
const MOST_WORDS: usize = 256;

#[derive(Debug, Clone, Copy)]
pub struct Launch {
    /// The device's address of the [`Table`]'s words.
    pub table: u64,
    /// The time of the launch, on the scale of [`Block::allocated`](super::Block) and below 2^61. It is reported back.
    pub clock: u64,
    /// Any number but zero, which is reported back. A site stays silent while launches have the tag of its last report.
    pub tag: u32,
}

/// Eight bytes among the arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArgumentWord {
    pub parameter: u32,
    pub offset: u32,
}

/// PTX does not say which term of a sum is the pointer, so the launch decides. One word stands twice.
pub type Candidates = [ArgumentWord; 2];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    Bounds(Candidates),
    /// The values of a register for which the bytes from `low` to `high` after it are within the bounds.
    Window {
        pointer: Candidates,
        low: i64,
        high: i64,
    },
}

#[derive(Debug, Clone)]
pub struct Layout {
    /// Each with its offset in bytes.
    fields: Vec<(Field, usize)>,
    bytes: usize,
    room: usize,
}

impl Layout {
    pub fn new(room: usize) -> Option<Self> {
        let bytes = HEADER_WORDS * 8;
        (bytes <= room).then_some(Self { fields: Vec::new(), bytes, room: room.min(MOST_WORDS * 8) })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The offset of a pointer's bounds, if there is room for them.
    pub fn bounds(&mut self, pointer: Candidates) -> Option<usize> {
        self.place(Field::Bounds(pointer), 24, self.room)
    }

    /// Windows only save time, so they leave room for bounds.
    pub fn window(&mut self, pointer: Candidates, low: i64, high: i64) -> Option<usize> {
        self.place(Field::Window { pointer, low, high }, 16, self.room / 2)
    }

    fn place(&mut self, field: Field, bytes: usize, limit: usize) -> Option<usize> {
        if let Some((_, offset)) = self.fields.iter().find(|(known, _)| *known == field) {
            return Some(*offset);
        }
        let offset = self.bytes;
        self.bytes = offset.checked_add(bytes).filter(|end| *end <= limit)?;
        self.fields.push((field, offset));
        Some(offset)
    }

    pub fn encode(
        &self,
        launch: Launch,
        table: &Table,
        pieces: &[Range<u64>],
        word: &dyn Fn(ArgumentWord) -> Option<u64>,
    ) -> Vec<u64> {
        let aim_of = |each| word(each).map(|pointer| table.aim(pointer)).unwrap_or_default();
        let aim = |[first, second]: Candidates| match aim_of(first) {
            aim if aim.is_block || first == second => aim,
            // An offset is smaller than an address.
            _ if word(second) > word(first) => aim_of(second),
            aim => Some(aim_of(second)).filter(|other| other.is_block).unwrap_or(aim),
        };
        let piece = |[first, second]: Candidates| {
            // With two pointers in the sum, the access may be meant for either.
            let is_ambiguous = first != second && aim_of(first).is_block && aim_of(second).is_block;
            let pointer = word(first).max(word(second)).filter(|_| !is_ambiguous)?;
            pieces.iter().find(|piece| piece.contains(&pointer))
        };
        let bounds = |pointer: Candidates| match (piece(pointer), aim(pointer)) {
            (Some(piece), _) => (piece.clone(), PIECE),
            (None, Aim { passing, is_block }) => (passing, if is_block { BLOCK } else { NO_OBJECT }),
        };
        let mut words = Vec::with_capacity(self.bytes / 8);
        words.extend([launch.table, launch.clock, launch.tag.into()]);
        for (field, _) in &self.fields {
            match *field {
                Field::Bounds(pointer) => {
                    let (passing, object) = bounds(pointer);
                    words.extend([passing.start, passing.end.saturating_sub(passing.start), object.into()]);
                }
                Field::Window { pointer, low, high } => {
                    let (passing, _) = bounds(pointer);
                    let (lowest, highest) =
                        (passing.start.saturating_sub_signed(low), passing.end.saturating_sub_signed(high));
                    words.extend(if lowest <= highest && highest != 0 { [lowest, highest] } else { [u64::MAX, 0] });
                }
            }
        }
        words
    }
}
