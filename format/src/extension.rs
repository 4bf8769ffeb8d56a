//! How format version 2 grows.
//!
//! Version 1's types are encoded by position, and matched exhaustively by their users, so they are frozen.
//! Whatever is newer is an [`Extension`], which follows the [`Record`] that it adds to or stands alone:
//!
//! ```text
//! payload:    record, or the byte 0x7f    extension    extension ...
//! extension:  its length                  its variant and fields
//! ```
//!
//! A reader skips the extensions that it does not know. The record before them always holds the nearest
//! thing to the truth that version 1 can say, so a user of the frozen types alone is never misled.

use serde::{Deserialize, Serialize};

use crate::StackId;
use crate::chunk::ChunkKind;
use crate::finding::Region;
use crate::inventory::Total;
use crate::record::{self, Frame, Record};

/// Stands where a record or a note would, before extensions that add to none. No frozen enum has this variant.
pub(crate) const ALONE: u8 = 0x7f;

/// Variants are only ever appended, and a variant's fields never change: more fields are another variant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Extension {
    /// After a process: a recording option, by its flag without the dashes, and its value as it was given.
    Setting { flag: String, value: Vec<u8> },
    /// After a finding: the name of its kind, where [`Kind`](crate::finding::Kind) has only a near one.
    Kind(String),
    /// After a finding: the name of its object's region, where [`Region`](crate::finding::Region) has only a near one.
    Region(String),
    /// Alone: a limit on what was checked, as a sentence.
    Caveat(String),
    /// Alone: the source of a frame that no ELF file describes, innermost inlined function first.
    Source { frame: Frame, lines: Vec<SourceLine> },
    /// Alone: a part of an [`inventory`](crate::inventory) of the live blocks.
    Inventory(crate::inventory::Sheet),
    /// After a finding: where in a kernel it happened, innermost function first, and in which thread and block.
    InKernel { lines: Vec<SourceLine>, thread: Option<[u32; 3]>, block: Option<[u32; 3]> },
    /// After a device fault: what the hardware objected to, such as `misaligned address`.
    DeviceException(String),
    /// Alone: a checked copy of this kernel has run. Its text has so many accesses, of which some were traced to their
    /// object, some are not checked, and the rest are checked against whatever they land in.
    Twin { kernel: u32, accesses: u32, traced: u32, unchecked: u32 },
    /// Alone: why a launch of this kernel was not checked, as the end of "because ...". A later one replaces it.
    NoTwin { kernel: u32, lacks_ptx: bool, reason: String },
    /// Alone: the record's count is how often this happened.
    Count(Tally),
    /// Alone: the device memory that is allocated at this stack is a pool's, and its tensors have events of their own.
    PoolStack(StackId),
    /// Alone: this kernel is one that a framework or NVIDIA ships.
    VendorsKernel(u32),
    /// Alone: a request for memory has failed.
    Shortage(Box<Shortage>),
    /// After a finding: a check on request made it. Its own detection says that it was made at exit.
    FoundByCheck,
    /// Alone: the record's count is what a later search has found for the leak whose object starts at `block`.
    Lost { block: u64, figure: LeakFigure },
    /// Alone: a thread has started, and this stack of its creator's started it.
    Thread { thread: u32, creator: u32, stack: crate::StackId, micros: u64 },
    /// Alone, in a run of `cutrace hunt` and in no trace that is kept: a batch that the process has allocated from.
    #[doc(hidden)]
    Allocated(crate::trial::Allocated),
    /// After an `uninitialised` finding: the member that holds the byte, what a pattern in it changed, and the finding
    /// that this led to.
    Unset { member: Option<String>, effect: String, consequence: Option<String> },
    /// Alone: this is the first run of a `cutrace hunt`.
    Hunted,
    /// After a finding: the bytes from its load's or store's instruction on.
    Instruction(Vec<u8>),
}

/// A request that failed for lack of memory, and who held that memory then.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortage {
    pub region: Region,
    pub device: u16,
    pub size: u64,
    pub stack: StackId,
    /// Since the process image's start.
    pub micros: u64,
    /// Which of the process's failures it was, from 1.
    pub number: u64,
    /// The live bytes in all.
    pub held: u64,
    /// What a pool held unused, if the request was made of one.
    pub cached: Option<u64>,
    /// The stacks that held most.
    pub holders: Vec<Total>,
}

impl Shortage {
    /// A search for the largest batch fails on purpose, so after the first few only some are recorded.
    pub fn is_worth_recording(number: u64) -> bool {
        number <= 64 || number.is_power_of_two()
    }
}

/// One of a leak's figures. The indirect ones are of the blocks that only its lost blocks point to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LeakFigure {
    Blocks,
    Bytes,
    IndirectBlocks,
    IndirectBytes,
}

/// What an [`Extension::Count`] counts. Variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Tally {
    /// Of kernels, outside graphs.
    Launches,
    CheckedLaunches,
    GraphLaunches,
    /// Of graphs with at least one checked kernel.
    CheckedGraphLaunches,
    /// That allocated on the heap while guard pages were being sampled.
    AllocationStacks,
    /// Those of them that had a block guarded.
    GuardedStacks,
    GuardedBlocks,
}

/// A place in code that is not the host's machine code.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct SourceLine {
    /// Such as `python`; empty for C, C++ and CUDA.
    pub language: String,
    /// Still mangled.
    pub function: Vec<u8>,
    /// Empty where it is not known.
    pub file: Vec<u8>,
    /// From 1; 0 where it is not known.
    pub line: u32,
    /// From 1; 0 where it is not known.
    pub column: u32,
}

/// No address of a program's has this bit, and a frame has room for none above it.
const INTERPRETED: u64 = 1 << 47;

/// The frame of an interpreted line, which an [`Extension::Source`] describes. The low 47 bits of `key` count.
pub fn interpreted_frame(key: u64) -> Frame {
    Frame { module: 0, address: INTERPRETED | (key % INTERPRETED) }
}

/// Whether the frame is an interpreter's. A depth in a stack counts only the others.
pub fn is_interpreted(frame: Frame) -> bool {
    frame.module == 0 && frame.address / INTERPRETED == 1
}

impl Extension {
    pub(crate) fn append_to(&self, bytes: Vec<u8>) -> Vec<u8> {
        // Serialising into a vector cannot fail.
        let encoded: Vec<u8> = postcard::to_extend(self, Vec::new()).unwrap_or_default();
        postcard::to_extend(&encoded[..], bytes).unwrap_or_default()
    }

    /// Takes one from the front of `bytes`, and gives `None` in its place if it is a later release's.
    pub(crate) fn take(bytes: &[u8]) -> Option<(Option<Self>, &[u8])> {
        let (encoded, rest): (&[u8], _) = postcard::take_from_bytes(bytes).ok()?;
        Some((postcard::from_bytes(encoded).ok(), rest))
    }
}

/// Frames a record with its extensions, with a count of 1. It goes into the record's own kind of chunk.
pub fn extended(record: &Record, extensions: &[Extension]) -> Vec<u8> {
    record::framed(record.chunk_kind(), |bytes| {
        let bytes = postcard::to_extend(record, bytes).unwrap_or_default();
        extensions.iter().fold(bytes, |bytes, extension| extension.append_to(bytes))
    })
}

/// Frames an extension that adds to no record, for a chunk of this kind.
pub fn alone(kind: ChunkKind, extension: &Extension) -> Vec<u8> {
    record::framed(kind, |mut bytes| {
        bytes.push(ALONE);
        extension.append_to(bytes)
    })
}

/// Frames [`Extension::Caveat`] as [`alone`] does for essentials, without allocating. `None` if it does not fit.
pub fn caveat_in<'a>(buffer: &'a mut [u8], sentence: &str) -> Option<&'a [u8]> {
    const VARIANT: u8 = 3;
    record::framed_in(buffer, |payload| {
        let length = postcard::to_slice(&(VARIANT, sentence), payload).ok()?.len();
        Some(postcard::to_slice(&(ALONE, length, VARIANT, sentence), payload).ok()?.len())
    })
}

/// An intact record with all that this release knows of its extensions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extended {
    /// `None` where the extensions stand alone.
    pub record: Option<Record>,
    pub extensions: Vec<Extension>,
    /// How often it happened.
    pub count: u64,
}

/// This many bytes were skipped on the way to the next intact record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Skipped(pub usize);

/// Reads the records in a chunk's body, carrying on after damage.
pub fn records(kind: ChunkKind, mut body: &[u8]) -> impl Iterator<Item = Result<Extended, Skipped>> {
    std::iter::from_fn(move || {
        if body.is_empty() {
            return None;
        }
        if let Some((extended, length)) = parse(kind, body) {
            body = &body[length.min(body.len())..];
            return Some(Ok(extended));
        }
        let mut offsets = (8..body.len()).step_by(8);
        let skipped = offsets.find(|offset| parse(kind, &body[*offset..]).is_some()).unwrap_or(body.len());
        body = &body[skipped..];
        Some(Err(Skipped(skipped)))
    })
}

/// The record at the start of `bytes`, and the room that it takes.
fn parse(kind: ChunkKind, bytes: &[u8]) -> Option<(Extended, usize)> {
    let framed = record::unframe(kind, bytes)?;
    let (record, mut rest) = match framed.payload {
        [ALONE, rest @ ..] => (None, rest),
        payload => {
            let (record, rest) = postcard::take_from_bytes(payload).ok()?;
            (Some(record), rest)
        }
    };
    let mut extensions = Vec::new();
    while !rest.is_empty() {
        let (extension, after) = Extension::take(rest)?;
        extensions.extend(extension);
        rest = after;
    }
    Some((Extended { record, extensions, count: framed.count }, framed.length))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Parsed;

    const KIND: ChunkKind = ChunkKind::Essentials;

    /// Three bytes: variant 99, and two fields.
    const FROM_A_LATER_RELEASE: [u8; 4] = [3, 99, 1, 2];

    fn setting() -> Extension {
        Extension::Setting { flag: "sampling".into(), value: b"3".into() }
    }

    #[test]
    fn an_unknown_extension_costs_nothing_around_it() {
        let body = record::framed(KIND, |bytes| {
            let mut bytes = postcard::to_extend(&Record::Exited(3), bytes).unwrap();
            bytes.extend(FROM_A_LATER_RELEASE);
            setting().append_to(bytes)
        });
        let expected = Extended { record: Some(Record::Exited(3)), extensions: vec![setting()], count: 1 };
        assert_eq!(records(KIND, &body).collect::<Vec<_>>(), [Ok(expected)]);
    }

    #[test]
    fn a_caveat_is_framed_alike_without_allocating() {
        for sentence in ["short".into(), "long ".repeat(40)] {
            let usual = alone(KIND, &Extension::Caveat(sentence.clone()));
            assert_eq!(caveat_in(&mut [0xff; 300], &sentence), Some(&usual[..]));
            assert_eq!(caveat_in(&mut [0; 20], &sentence), None);
        }
    }

    #[test]
    fn the_frozen_reader_sees_the_records_and_no_damage() {
        let caveat = Extension::Caveat("a child was not traced".into());
        let body = [alone(KIND, &caveat), extended(&Record::Exited(3), &[setting()])].concat();
        let frozen: Vec<_> = record::records(KIND, &body).collect();
        assert_eq!(frozen, [Parsed::Intact { record: Record::Exited(3), count: 1 }]);
        assert_eq!(
            records(KIND, &body).next(),
            Some(Ok(Extended { record: None, extensions: vec![caveat], count: 1 }))
        );
    }
}
