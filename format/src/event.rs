//! What an event stream says.
//!
//! # Order
//!
//! Within a stream, events are in order. Across streams, the process's *epoch* orders them: an event
//! in a lower epoch did not happen after one in a higher. Hooks only read the epoch. It is raised
//!
//! - between a block's free and the reuse of its address,
//! - before and after each finding, fork, CUDA call, large block's resize and change of the heap's extent,
//! - when a thread starts or ends.
//!
//! So within one epoch an address starts at most one life, and ends it after starting it. Events of
//! different streams in one epoch have no recorded order, and none of them is a finding: a replay takes
//! them in the order that makes them valid. A block is resized in place only by the stream that allocated
//! it, or in an epoch of its own.

use serde::{Deserialize, Serialize};

use crate::finding::Region;
use crate::{CallId, StackId};

/// What a libc call did with [`HostEvent`]'s `first`, `second` and `size`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub enum Operation {
    /// Allocated `size` bytes at `first`, which is 0 if the call failed.
    #[default]
    Allocate,
    /// Was asked to free `first`, which may be invalid. `size` is a sized delete's argument, else 0.
    Free,
    /// Replaced the block at `second` with `size` bytes at `first`; on failure `first` is 0 and the block stays.
    Reallocate,
    /// Read `size` bytes at `first`.
    Read,
    /// Wrote `size` bytes at `first`.
    Write,
    /// Wrote `size` bytes at `first` and read as many at `second`, which must not overlap unless they are equal.
    Copy,
    /// The same, where overlap is allowed.
    Move,
    /// Read `size` bytes at both.
    Compare,
}

/// A place that makes events. Allocations and frees have a whole stack, other calls a single frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub struct Site {
    pub operation: Operation,
    /// A further access of the call that made the previous event, such as `strncpy`'s source.
    pub continues: bool,
    pub call: CallId,
    pub stack: StackId,
}

/// A libc call. Sizes are what the program asked for, also where `--on-error clamp` cut them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct HostEvent {
    pub site: Site,
    pub first: u64,
    pub second: u64,
    pub size: u64,
}

/// One side of a CUDA copy or memset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Side {
    pub address: u64,
    /// From the first byte touched to the last; more than the bytes moved when rows have a pitch.
    pub extent: u64,
    /// `Device`, `Pinned` or `Managed`; `None` for pageable host memory.
    pub region: Option<Region>,
}

/// What a CUDA call did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CudaAction {
    /// `address` is 0 if the call failed.
    Allocate {
        address: u64,
        size: u64,
        region: Region,
    },
    /// The program asked to free `address`, which may be invalid. A reset logs one for each block.
    Free {
        address: u64,
    },
    /// Virtual memory was mapped or another process's block opened. Adjacent mappings form one buffer.
    Map {
        address: u64,
        size: u64,
    },
    Unmap {
        address: u64,
        size: u64,
    },
    /// Host memory was pinned where it is.
    Register {
        address: u64,
        size: u64,
    },
    Unregister {
        address: u64,
    },
    /// A side is `None` when it is a CUDA array.
    Copy {
        to: Option<Side>,
        from: Option<Side>,
        bytes: u64,
    },
    Set {
        to: Side,
        bytes: u64,
    },
    /// `kernel` names a [`Record::Kernel`](crate::record::Record::Kernel).
    Launch {
        kernel: u32,
        grid: [u32; 3],
        block: [u32; 3],
    },
    LaunchGraph,
    /// The block at `address` left quarantine, so the address may now be anybody's.
    Released {
        address: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CudaEvent {
    pub call: CallId,
    pub stack: StackId,
    pub device: u16,
    /// The CUDA stream's handle; 0 for the default stream and for synchronous calls.
    pub stream: u64,
    /// The status that the program was given.
    pub status: u32,
    pub action: CudaAction,
}

/// When the following events of a stream happened, and on which thread. Every chunk starts with one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Tick {
    pub epoch: u64,
    /// Microseconds since the process image's start.
    pub micros: u64,
    pub thread: u32,
}

/// The live heap as the allocator itself counted it at exit, for `replay --verify`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Census {
    pub blocks: u64,
    pub bytes: u64,
    /// The wrapping sum of the blocks' addresses.
    pub address_sum: u64,
    /// False when another thread may have allocated during the count, or during an ancestor's fork.
    pub exact: bool,
}

impl Census {
    pub fn count(&mut self, address: u64, size: u64) {
        self.blocks += 1;
        self.bytes = self.bytes.wrapping_add(size);
        self.address_sum = self.address_sum.wrapping_add(address);
    }
}

/// An entry too rare to be worth predicting. Frozen: a newer one is an [`Extension`](crate::extension::Extension).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    Tick(Tick),
    /// Puts a site into the codec's table; the decoder keeps these to itself.
    Define {
        slot: u16,
        site: Site,
    },
    /// The only note that counts as an event.
    Cuda(CudaEvent),
    /// From now on, an access to this range that fits no live block is a finding.
    HeapMapped {
        start: u64,
        length: u64,
    },
    HeapUnmapped {
        start: u64,
        length: u64,
    },
    Census(Census),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Host(HostEvent),
    Note(Note),
}
