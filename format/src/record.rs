//! Records: what a trace keeps for good. These types are version 1's, and frozen; see [`extension`].
//!
//! A record is its payload's length (4 bytes), the payload's CRC-32 (4), a repeat count (8, in
//! [`Essentials`](crate::chunk::ChunkKind::Essentials) chunks only) and the payload in postcard's
//! encoding, padded to eight bytes. The count is outside the checksum, so that it can be raised in
//! place. Records have no order: one may refer to another in any chunk, and may be there twice.

use serde::{Deserialize, Serialize};

use crate::chunk::ChunkKind;
use crate::extension::{self, Skipped};
use crate::finding::{Access, Finding};
use crate::options::Options;
use crate::{CallId, StackId, field};

/// Where an essential record's repeat count lies.
pub const COUNT_OFFSET: usize = 8;

/// A return address. An interrupted instruction is recorded as its address plus one, so the code is
/// always at `address - 1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub struct Frame {
    /// A [`Module`]'s id, or 0 for code outside any module.
    pub module: u16,
    /// As in the module's ELF file, so the same in every run. Absolute in module 0.
    pub address: u64,
}

/// Where a forked process's memory came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fork {
    pub parent_trace: u64,
    /// The child inherits what the parent's events before this epoch left. Its own epochs go on from here.
    pub epoch: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// Cut off after 16 KiB.
    pub command: Vec<Vec<u8>>,
    pub directory: Vec<u8>,
    pub host: Vec<u8>,
    /// The rank that torchrun, mpirun or Slurm gave the process.
    pub rank: Option<u32>,
    /// Microseconds since 1970. An exec gives a later image with the same pid.
    pub started: u64,
    /// Set for a fork, and not for an exec.
    pub fork: Option<Fork>,
    /// With absolute paths.
    pub options: Options,
}

/// An executable or a shared library. Loading the same file again gives the same id.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Module {
    pub id: u16,
    pub path: Vec<u8>,
    /// Empty where the file has none.
    pub build_id: Vec<u8>,
    /// What was added to the file's addresses, the first time that it was loaded.
    pub bias: u64,
    /// The file's size and its time of change in seconds, where there is no build id to go by.
    pub stamp: Option<(u64, i64)>,
}

/// Where an [`Extent`] starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// `below_cfa` bytes under the canonical frame address of the frame at `depth` in the extent's stack.
    /// `above_sp` and `from_fp` give the same address from that frame's rsp and rbp during its call.
    Local { depth: u32, below_cfa: u64, above_sp: u64, from_fp: i64 },
    /// In a module whose loaded file has no symbol there.
    Global { module: u16, address: u64 },
}

/// The longest access so far from one call site to one place whose bounds only debug information knows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub call: CallId,
    pub access: Access,
    pub size: u64,
    pub place: Place,
    pub stack: StackId,
    /// The start of the string, for a string call.
    pub text: Option<Vec<u8>>,
    pub thread: u32,
    pub micros: u64,
}

/// A limit on what was checked or recorded, which a report should mention.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Caveat {
    /// This module brings its own malloc, so heap blocks were not checked.
    OwnMalloc(Vec<u8>),
    /// This module brings its own operator new, so new and delete were not matched.
    OwnOperatorNew(Vec<u8>),
    /// Only this many blocks could be guarded at once.
    GuardLimit(u64),
    /// The disk or a file-size limit left less room than `--max-size`.
    OutOfSpace,
    /// Stack ids ran short; later new stacks keep only their innermost frames.
    TooManyStacks,
    /// The table of extents filled up; later new call sites are checked against their frame only.
    TooManyExtents,
    /// The leak search could not run, or left something out, for this reason.
    Leaks(String),
    /// This framework's pool hides its tensors' bounds; `--unpool` shows them.
    PooledTensors(String),
    /// A limit on the CUDA checks, as a sentence.
    Cuda(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    Process(Box<Process>),
    Module(Module),
    /// Findings that differ in any stack are separate records, until there are thousands.
    Finding(Box<Finding>),
    Caveat(Caveat),
    /// The process called `exit` or `_exit` with this status.
    Exited(i32),
    /// The process is dying of this signal.
    Killed(i32),
    Call {
        id: CallId,
        name: String,
    },
    /// A chain of stacks: each is its frame, called from the stack before it, and the first from `parent`.
    /// Ids are given as the difference from the one before.
    Stacks {
        parent: StackId,
        chain: Vec<(i32, Frame)>,
    },
    Extent(Extent),
    /// A kernel's mangled name.
    Kernel {
        id: u32,
        name: Vec<u8>,
    },
    /// Whatever `cutrace pack` resolved, in pieces; its content is the reader's own business.
    Symbols {
        piece: u32,
        bytes: Vec<u8>,
    },
}

fn payload_offset(kind: ChunkKind) -> usize {
    if kind == ChunkKind::Essentials { COUNT_OFFSET + 8 } else { COUNT_OFFSET }
}

impl Record {
    /// The kind of chunk that this record goes into.
    pub fn chunk_kind(&self) -> ChunkKind {
        match self {
            Self::Call { .. } | Self::Stacks { .. } | Self::Extent(_) | Self::Kernel { .. } | Self::Symbols { .. } => {
                ChunkKind::Definitions
            }
            _ => ChunkKind::Essentials,
        }
    }

    /// The framed record, with a count of 1.
    pub fn to_bytes(&self) -> Vec<u8> {
        extension::extended(self, &[])
    }
}

/// Frames the payload that `append` adds to the vector that it is given.
pub(crate) fn framed(kind: ChunkKind, append: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let start = payload_offset(kind);
    let mut bytes = Vec::with_capacity(256);
    bytes.extend_from_slice(&[0, 1].map(u64::to_le_bytes).as_flattened()[..start]);
    let mut bytes = append(bytes);
    let payload = &bytes[start..];
    let (length, checksum) = (payload.len() as u32, crc32fast::hash(payload));
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    bytes[4..8].copy_from_slice(&checksum.to_le_bytes());
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

/// Frames an essential record in `buffer`. `write` fills the start of what it is given, and says how much.
pub(crate) fn framed_in(buffer: &mut [u8], write: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<&[u8]> {
    let start = payload_offset(ChunkKind::Essentials);
    let length = write(buffer.get_mut(start..)?)?;
    let bytes = buffer.get_mut(..(start + length).next_multiple_of(8))?;
    let checksum = crc32fast::hash(&bytes[start..start + length]);
    bytes[..4].copy_from_slice(&(length as u32).to_le_bytes());
    bytes[4..8].copy_from_slice(&checksum.to_le_bytes());
    bytes[COUNT_OFFSET..start].copy_from_slice(&1u64.to_le_bytes());
    bytes[start + length..].fill(0);
    Some(bytes)
}

pub(crate) struct Framed<'a> {
    pub payload: &'a [u8],
    pub count: u64,
    /// With the framing and the padding.
    pub length: usize,
}

/// The record at the start of `bytes`, if its checksum holds.
pub(crate) fn unframe(kind: ChunkKind, bytes: &[u8]) -> Option<Framed<'_>> {
    let start = payload_offset(kind);
    let (framing, rest) = bytes.split_at_checked(start)?;
    let payload = rest.get(..u32::from_le_bytes(field(framing, 0)) as usize)?;
    if crc32fast::hash(payload) != u32::from_le_bytes(field(framing, 4)) {
        return None;
    }
    let count = if kind == ChunkKind::Essentials { u64::from_le_bytes(field(framing, COUNT_OFFSET)) } else { 1 };
    Some(Framed { payload, count, length: (start + payload.len()).next_multiple_of(8) })
}

/// What [`records`] finds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Parsed {
    Intact {
        record: Record,
        count: u64,
    },
    /// This many bytes were skipped on the way to the next intact record.
    Damaged(usize),
}

/// Reads the records in a chunk's body, carrying on after damage. [`extension::records`] has their extensions too.
pub fn records(kind: ChunkKind, body: &[u8]) -> impl Iterator<Item = Parsed> {
    extension::records(kind, body).filter_map(|parsed| match parsed {
        Ok(extended) => Some(Parsed::Intact { record: extended.record?, count: extended.count }),
        Err(Skipped(bytes)) => Some(Parsed::Damaged(bytes)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_costs_only_the_record_that_it_hits() {
        let mut body = [1, 2, 3].map(|status| Record::Exited(status).to_bytes()).concat();
        body[24 + 17] ^= 1;
        body[48 + COUNT_OFFSET] = 5;
        let intact = |status, count| Parsed::Intact { record: Record::Exited(status), count };
        let found: Vec<_> = records(ChunkKind::Essentials, &body).collect();
        assert_eq!(found, [intact(1, 1), Parsed::Damaged(24), intact(3, 5)]);
    }

    #[test]
    fn definitions_have_no_count() {
        let record = Record::Call { id: 1, name: "read".into() };
        let body = record.to_bytes();
        assert_eq!(body.len(), 16);
        assert_eq!(records(ChunkKind::Definitions, &body).collect::<Vec<_>>(), [Parsed::Intact { record, count: 1 }]);
    }
}
