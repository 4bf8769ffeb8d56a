//! What the host and the checker kernel exchange. checker.cu declares the same structures.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicU64;

/// As a float of any width this is a tiny ordinary number: a stray `+=` changes it, and a masked-out stray
/// load stays harmless. As a pointer it is invalid.
pub const PATTERN: u8 = 0x86;
pub const FRONT_BYTES: u64 = 512;
/// How much of a freed block is filled and watched.
pub const POISON_BYTES: u64 = 4096;
pub const LONGEST_TAIL: u64 = 4096;
/// How many streams of a context can have unfinished work that is being checked.
pub const TIMELINES: usize = 128;
pub const REPORTS: usize = 512;
pub const MARKS: usize = 4096;
pub const ORDERS: usize = 24;
pub const ENTRIES: u32 = 65_000;
pub const ENTRY_BYTES: u64 = 64;
pub const BOARD_BYTES: u64 = 2048;

/// [`Order::flags`]: the CPU reaches the block too, so a look from the GPU is slow or moves pages.
pub const HOST_VISIBLE: u16 = 1;
/// [`Order::flags`]: the zones were filled before the block had an entry.
pub const PREFILLED: u16 = 2;
/// [`Header::flags`].
pub const SWEEP_HOST_VISIBLE: u32 = 1;
/// [`Header::flags`]: this launch ends the ticket's work.
pub const LAST_PART: u32 = 2;

/// A block's life on the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Phase {
    /// Not filled yet. As an order: only look.
    #[default]
    Bare,
    Armed,
    Poisoned,
    Dead,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Front,
    Body,
    Tail,
}

impl Zone {
    pub const ALL: [Self; 3] = [Self::Front, Self::Body, Self::Tail];
}

/// Asks for a block to be checked, and then brought to a phase.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Order {
    /// The block's generation times four, plus the phase.
    pub state: u64,
    pub start: u64,
    pub size: u64,
    /// Where the front zone starts, or 0.
    pub front: u64,
    pub entry: u32,
    pub tail: u16,
    pub flags: u16,
}

impl Order {
    pub fn generation(&self) -> u64 {
        self.state / 4
    }

    pub fn phase(&self) -> Phase {
        [Phase::Bare, Phase::Armed, Phase::Poisoned, Phase::Dead][(self.state % 4) as usize]
    }

    pub fn span(&self, zone: Zone) -> Range<u64> {
        let (start, length) = match zone {
            Zone::Front => (self.front, if self.front == 0 { 0 } else { FRONT_BYTES }),
            Zone::Body => (self.start, self.size.min(POISON_BYTES)),
            Zone::Tail => (self.start + self.size, u64::from(self.tail)),
        };
        start..start + length
    }
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Header {
    pub table: u64,
    pub board: u64,
    pub mailbox: u64,
    pub ticket: u64,
    pub timeline: u32,
    pub orders: u32,
    pub entries: u32,
    pub flags: u32,
}

#[repr(C)]
#[derive(Debug, Default)]
pub struct Parameters {
    pub header: Header,
    pub orders: [Order; ORDERS],
}

/// Asks the witness kernel whether the word at `watched` has reached `awaited`. It stores `answer` at `own`,
/// plus one if not.
#[repr(C)]
#[derive(Debug)]
pub struct Question {
    pub watched: u64,
    pub awaited: u64,
    pub own: u64,
    pub answer: u64,
}

#[repr(C)]
pub struct Report {
    /// The report's number plus one, written last.
    pub ready: AtomicU64,
    pub generation: AtomicU64,
    pub start: AtomicU64,
    pub ticket: AtomicU64,
    pub low: AtomicU64,
    pub high: AtomicU64,
    pub timeline_and_zone: AtomicU64,
    pub checksum: AtomicU64,
    pub done: [AtomicU64; TIMELINES],
}

/// Host memory that the device writes, so that it can be read without a call, and after a fault.
#[repr(C)]
pub struct Mailbox {
    /// Each timeline's last finished ticket.
    pub done: [AtomicU64; TIMELINES],
    pub consumed: AtomicU64,
    pub reports: [Report; REPORTS],
}

/// A changed zone.
#[derive(Debug, Clone)]
pub struct Damage {
    pub generation: u64,
    pub start: u64,
    pub zone: Zone,
    pub low: u64,
    pub high: u64,
    pub checksum: u32,
    /// The check that saw it.
    pub timeline: usize,
    pub ticket: u64,
    /// Each timeline's last ticket that had finished before the damage was seen.
    pub done: Vec<u64>,
    /// Whether the other timelines had come no further than `done`.
    pub done_is_exact: bool,
}

#[cfg(test)]
mod tests {
    use super::PATTERN;

    #[test]
    fn the_pattern_absorbs_no_sum_and_is_no_pointer() {
        let (single, double) = (f32::from_ne_bytes([PATTERN; 4]), f64::from_ne_bytes([PATTERN; 8]));
        assert!(single.is_normal() && single + 1e-30 != single && double.is_normal() && double + 1e-200 != double);
        let bits = u16::from_ne_bytes([PATTERN; 2]);
        let bfloat = f32::from_bits(u32::from(bits) << 16);
        let half_exponent = i32::from(bits >> 10 & 31) - 15;
        assert!(bfloat.abs() < 1e-30 && half_exponent == -14);
        assert!(![0, -1].contains(&(i64::from_ne_bytes([PATTERN; 8]) >> 56)));
    }
}
