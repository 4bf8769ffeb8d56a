//! A block that the program got from CUDA, and where its zones lie.

#![forbid(unsafe_code)]

use std::sync::Arc;

use cutrace_format::StackId;
use cutrace_format::finding::{Object, Region};
use cutrace_format::fit::Bounds;

use super::pinned::PinnedPages;
use crate::cuda::host::frames;
use crate::cuda::types::Handle;
use crate::cuda::zones::protocol::{FRONT_BYTES, HOST_VISIBLE, LONGEST_TAIL, Order, PREFILLED, Phase};

/// The driver packs allocations up to this size at [`SMALL_GRANULE`], and larger ones at [`LARGE_GRANULE`].
const LARGEST_SMALL: u64 = 1 << 20;
pub const SMALL_GRANULE: u64 = 512;
pub const LARGE_GRANULE: u64 = 2 << 20;
pub const PAGE: u64 = 4096;
const SHORTEST_TAIL: u64 = 1024;
/// A `double4`. An offset in bytes that is added to a typed pointer goes this many times too far.
const LARGEST_ELEMENT: u64 = 32;

/// How the driver provided a block's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Backing {
    #[default]
    Plain,
    Pool,
    Pinned,
    Managed,
    /// Mapped between unmapped pages, which count as its allocation too.
    Guarded,
    /// cutrace's own memory, which only provides the next block's front zone.
    Spacer,
}

impl Backing {
    pub fn region(self) -> Region {
        match self {
            Self::Pinned => Region::Pinned,
            Self::Managed => Region::Managed,
            Self::Plain | Self::Pool | Self::Guarded | Self::Spacer => Region::Device,
        }
    }

    /// Whether the driver waits for the device before it takes such memory back.
    pub fn waits_when_freed(self) -> bool {
        !matches!(self, Self::Pool | Self::Guarded)
    }
}

/// A block's place in the allocation that holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Layout {
    pub padded: u64,
    /// From the allocation's start to the block's.
    pub lead: u64,
    pub tail: u64,
    /// Where in the allocation the front zone lies.
    pub front: Option<u64>,
}

impl Layout {
    pub fn bare(size: u64) -> Self {
        Self { padded: size, ..Self::default() }
    }

    pub fn tail_for(size: u64) -> u64 {
        size.clamp(SHORTEST_TAIL, LONGEST_TAIL)
    }

    /// The block starts its allocation, because IPC, RDMA and programs that count on the driver's alignment
    /// all see the allocation. Its front zone is the last bytes instead, and serves the block that follows.
    pub fn with_apron(size: u64, padded: u64) -> Self {
        let tail = Self::tail_for(size);
        if padded - size < tail + FRONT_BYTES {
            return Self::bare(padded);
        }
        Self { padded, lead: 0, tail, front: Some(padded - FRONT_BYTES) }
    }

    /// `size` is small enough to be rounded up. `shareable` memory may be opened by another process.
    pub fn of(backing: Backing, size: u64, shareable: bool) -> Self {
        let tail = Self::tail_for(size);
        let lead = match backing {
            Backing::Pool if shareable => 0,
            Backing::Managed if size >= LARGE_GRANULE => LARGE_GRANULE,
            Backing::Managed | Backing::Pinned if size >= PAGE => PAGE,
            Backing::Pool | Backing::Managed | Backing::Pinned => FRONT_BYTES,
            Backing::Plain | Backing::Guarded | Backing::Spacer => {
                let least = size + tail + FRONT_BYTES;
                let granule = if least > LARGEST_SMALL { LARGE_GRANULE } else { SMALL_GRANULE };
                return Self::with_apron(size, least.next_multiple_of(granule));
            }
        };
        Self { padded: lead + size + tail, lead, tail, front: lead.checked_sub(FRONT_BYTES) }
    }

    pub fn has_zones(&self) -> bool {
        self.tail != 0 || self.front.is_some()
    }
}

/// A place in a context's work: on a timeline at some time, or before everything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Point {
    pub timeline: Option<usize>,
    pub clock: u64,
}

/// Names one life of one address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct Key {
    pub base: u64,
    pub generation: u64,
}

/// What has been said about a block's zones.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reported {
    pub checksums: [u32; 3],
    /// A reported call did the damage.
    pub excused: bool,
    /// An overrun ran through the zones seen so far, so what follows them is the same bug.
    pub spills: bool,
    /// The time of the last launch that was blamed, for each zone.
    pub blamed: [Option<u64>; 3],
}

#[derive(Debug, Clone, Default)]
pub struct Block {
    /// The driver's allocation.
    pub base: u64,
    pub layout: Layout,
    pub size: u64,
    pub backing: Backing,
    /// The time of its allocation.
    pub generation: u64,
    pub context: Handle,
    pub device: u16,
    pub allocated: StackId,
    pub freed: Option<StackId>,
    /// Its allocation, and later its free, take effect here.
    pub since: Point,
    /// Its entry in the context's table, if it has zones.
    pub entry: Option<u32>,
    /// The furthest phase that was ordered, and where.
    pub phase: Phase,
    pub ordered: Point,
    pub prefilled: bool,
    /// It was asked of a pool, even if it was then guarded.
    pub outlives_context: bool,
    /// Another process may have it open.
    pub exported: bool,
    /// A framework hands out pieces of it.
    pub segment: bool,
    /// A pointer to it was copied to the device, where the leak search cannot look.
    pub uploaded: bool,
    /// Its last use, and its last use on any other timeline.
    pub users: [Point; 2],
    /// It was guarded and is freed, so only its addresses are left.
    pub is_unmapped: bool,
    /// It is guarded, and the program has asked for copies of it to be synchronous.
    pub has_synchronous_copies: bool,
    /// Its pages, if it is pinned and guarded against the CPU.
    pub pages: Option<Arc<PinnedPages>>,
    pub reported: Reported,
}

impl Block {
    pub fn key(&self) -> Key {
        Key { base: self.base, generation: self.generation }
    }

    pub fn start(&self) -> u64 {
        self.base + self.layout.lead
    }

    pub fn allocation_end(&self) -> u64 {
        self.base + self.layout.padded
    }

    pub fn bounds(&self) -> Bounds {
        Bounds { start: self.start(), size: self.size, freed: self.freed.is_some() }
    }

    pub fn region(&self) -> Region {
        self.backing.region()
    }

    pub fn host_visible(&self) -> bool {
        self.region() != Region::Device
    }

    /// How far outside this device block an address lies, if a wrong index or unit can account for that.
    pub fn miss(&self, address: u64) -> Option<u64> {
        let distance = self.start().saturating_sub(address).max(address.saturating_sub(self.bounds().end()));
        let reach = self.size.saturating_mul(LARGEST_ELEMENT).max(LARGE_GRANULE);
        (distance <= reach && !self.host_visible()).then_some(distance)
    }

    pub fn note_user(&mut self, user: Point) {
        if user.timeline != self.users[0].timeline {
            self.users[1] = self.users[0];
        }
        self.users[0] = user;
    }

    pub fn has_apron(&self) -> bool {
        self.layout.front.is_some_and(|front| front >= self.layout.lead)
    }

    pub fn order(&self, phase: Phase) -> Order {
        Order {
            state: self.generation * 4 + phase as u64,
            start: self.start(),
            size: self.size,
            front: self.layout.front.map_or(0, |front| self.base + front),
            entry: self.entry.unwrap_or(0),
            tail: self.layout.tail as u16,
            flags: if self.host_visible() { HOST_VISIBLE } else { 0 } | if self.prefilled { PREFILLED } else { 0 },
        }
    }

    pub fn object(&self) -> Object {
        Object {
            region: self.region(),
            start: self.start(),
            size: self.size,
            allocated: frames(self.allocated),
            freed: self.freed.map(frames).unwrap_or_default(),
            ..Object::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_fit_the_allocation_and_keep_the_drivers_alignment() {
        for size in [1, 511, 4096, (1 << 20) - 4000, 1 << 20, 2 << 20, (5 << 20) + 3] {
            for backing in [Backing::Plain, Backing::Pool, Backing::Pinned, Backing::Managed] {
                let layout = Layout::of(backing, size, false);
                let (front, end) = (layout.front.unwrap(), layout.lead + size + layout.tail);
                assert!(layout.lead.is_multiple_of(SMALL_GRANULE) && end <= layout.padded);
                assert!(front + FRONT_BYTES == layout.lead || (front >= end && front + FRONT_BYTES == layout.padded));
            }
            assert_eq!(Layout::of(Backing::Plain, size, false).lead, 0);
            assert_eq!(Layout::of(Backing::Pool, size, true).lead, 0);
        }
    }
}
