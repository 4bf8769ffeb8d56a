//! The start of a trace file, and where everything else lies.
//!
//! | Offset | Holds |
//! |---|---|
//! | 0 | [`Header`] |
//! | [`CONTROL_OFFSET`] | [`Control`](crate::ring::Control): the ring's cursors and the counters |
//! | [`STATES_OFFSET`] | One state word for each chunk slot |
//! | [`Header::slot_offset`] | The slots, [`CHUNK_BYTES`] each; unused ones are holes or cut off |
//! | [`Header::archive_offset`] | Stored chunks, back to back |
//!
//! A packed trace is the case with no slots.

use std::ffi::CStr;

use crate::chunk::CHUNK_BYTES;
use crate::field;

pub const MAGIC: [u8; 8] = *b"CUTRACE\0";
pub const VERSION: u32 = 2;
pub const HEADER_BYTES: usize = 64;
pub const CONTROL_OFFSET: usize = 64;
pub const STATES_OFFSET: usize = 128;
/// The most slots that a trace may claim to have: 256 GiB of them.
pub const MAX_SLOTS: u32 = 1 << 22;

const ARCHITECTURE_OFFSET: usize = 44;
const PID_NAMESPACE_OFFSET: usize = 48;
const CHECKSUM_OFFSET: usize = HEADER_BYTES - 4;
const PAGE_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Header {
    /// Tells this process image from every other, on any machine.
    pub trace_id: u64,
    pub pid: u32,
    /// Slots for chunks of any kind.
    pub slots: u32,
    /// How many of the slots may hold events.
    pub event_slots: u32,
    /// Names the `cutrace run` that drains this ring, or 0.
    pub collector: u32,
    /// What `--max-size` leaves for the chunks that the collector stores.
    pub archive_limit: u64,
}

/// The processor that the traced program ran on. The trace's own numbers are the same for all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Architecture {
    /// As `e_machine` in the program's ELF header.
    pub elf_machine: u16,
    /// The size of the program's pointers.
    pub word_bytes: u8,
}

impl Architecture {
    /// Version 1 had no other, and left the field zero.
    pub const X86_64: Self = Self { elf_machine: 62, word_bytes: 8 };
    pub const I386: Self = Self { elf_machine: 3, word_bytes: 4 };

    pub const fn new(elf_machine: u16, word_bytes: u8) -> Self {
        Self { elf_machine, word_bytes }
    }

    /// Reads it from the bytes that [`Header::parse`] has accepted.
    pub fn parse(header: &[u8]) -> Self {
        match header.get(ARCHITECTURE_OFFSET..).and_then(<[u8]>::first_chunk) {
            None | Some([0, 0, 0]) => Self::X86_64,
            Some(&[low, high, word_bytes]) => Self { elf_machine: u16::from_le_bytes([low, high]), word_bytes },
        }
    }
}

/// Where a live trace's pid has its meaning: the inode number of the writer's pid namespace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PidNamespace(u32);

impl PidNamespace {
    /// The link that names a process's own.
    pub const LINK: &CStr = c"/proc/self/ns/pid";

    /// From the target of [`Self::LINK`], such as `pid:[4026531836]`.
    pub fn from_link(target: &[u8]) -> Option<Self> {
        let number = target.strip_prefix(b"pid:[")?.strip_suffix(b"]")?;
        str::from_utf8(number).ok()?.parse().ok().map(Self)
    }

    /// Reads it from the bytes that [`Header::parse`] has accepted. Version 1 and packed traces have none.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let number = u32::from_le_bytes(*header.get(PID_NAMESPACE_OFFSET..)?.first_chunk()?);
        (number != 0).then_some(Self(number))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    #[error("it is not a cutrace trace")]
    NotATrace,
    #[error("it is cut off inside its header")]
    Cut,
    #[error("it has format version {0}, and this cutrace reads up to version {VERSION}; upgrade cutrace")]
    Newer(u32),
    #[error("its header is damaged")]
    Damaged,
    #[error("it claims {0} chunks, and the limit is {MAX_SLOTS}")]
    TooLarge(u32),
}

impl Header {
    /// The header of an x86-64 program's trace.
    pub fn to_bytes(&self) -> [u8; HEADER_BYTES] {
        self.to_bytes_for(Architecture::X86_64)
    }

    pub fn to_bytes_for(&self, architecture: Architecture) -> [u8; HEADER_BYTES] {
        self.to_live_bytes(architecture, None)
    }

    /// The header of a trace that is being written, by which a reader can find the writer.
    pub fn to_live_bytes(&self, architecture: Architecture, namespace: Option<PidNamespace>) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..8].copy_from_slice(&MAGIC);
        bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.pid.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.trace_id.to_le_bytes());
        bytes[24..28].copy_from_slice(&self.slots.to_le_bytes());
        bytes[28..32].copy_from_slice(&self.event_slots.to_le_bytes());
        bytes[32..40].copy_from_slice(&self.archive_limit.to_le_bytes());
        bytes[40..44].copy_from_slice(&self.collector.to_le_bytes());
        let [low, high] = architecture.elf_machine.to_le_bytes();
        bytes[ARCHITECTURE_OFFSET..][..3].copy_from_slice(&[low, high, architecture.word_bytes]);
        if let Some(PidNamespace(number)) = namespace {
            bytes[PID_NAMESPACE_OFFSET..][..4].copy_from_slice(&number.to_le_bytes());
        }
        let checksum = crc32fast::hash(&bytes[..CHECKSUM_OFFSET]);
        bytes[CHECKSUM_OFFSET..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, HeaderError> {
        if !bytes.starts_with(&MAGIC) {
            return Err(HeaderError::NotATrace);
        }
        if bytes.len() < HEADER_BYTES {
            return Err(HeaderError::Cut);
        }
        let word = |offset| u32::from_le_bytes(field(bytes, offset));
        // Before the checksum: a later version may keep that elsewhere.
        if word(8) > VERSION {
            return Err(HeaderError::Newer(word(8)));
        }
        if word(24) > MAX_SLOTS {
            return Err(HeaderError::TooLarge(word(24)));
        }
        if word(CHECKSUM_OFFSET) != crc32fast::hash(&bytes[..CHECKSUM_OFFSET]) {
            return Err(HeaderError::Damaged);
        }
        Ok(Self {
            pid: word(12),
            trace_id: u64::from_le_bytes(field(bytes, 16)),
            slots: word(24),
            event_slots: word(28),
            archive_limit: u64::from_le_bytes(field(bytes, 32)),
            collector: word(40),
        })
    }

    pub fn is_packed(&self) -> bool {
        self.slots == 0
    }

    pub fn slot_offset(&self, slot: u32) -> u64 {
        let states_end = STATES_OFFSET as u64 + 4 * u64::from(self.slots);
        states_end.next_multiple_of(PAGE_BYTES) + u64::from(slot) * CHUNK_BYTES as u64
    }

    pub fn archive_offset(&self) -> u64 {
        if self.is_packed() { STATES_OFFSET as u64 } else { self.slot_offset(self.slots) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: Header =
        Header { trace_id: 7, pid: 41, slots: 2000, event_slots: 9, collector: 40, archive_limit: 5 };

    #[test]
    fn round_trips() {
        assert_eq!(Header::parse(&HEADER.to_bytes()), Ok(HEADER));
    }

    #[test]
    fn keeps_the_architecture() {
        let bytes = HEADER.to_bytes_for(Architecture::I386);
        assert_eq!((Header::parse(&bytes), Architecture::parse(&bytes)), (Ok(HEADER), Architecture::I386));
    }

    #[test]
    fn keeps_the_pid_namespace() {
        let namespace = PidNamespace::from_link(b"pid:[4026531836]");
        let bytes = HEADER.to_live_bytes(Architecture::X86_64, namespace);
        assert_eq!((Header::parse(&bytes), PidNamespace::parse(&bytes)), (Ok(HEADER), Some(PidNamespace(4026531836))));
        assert_eq!(PidNamespace::parse(&HEADER.to_bytes()), None);
    }

    #[test]
    fn names_what_is_wrong() {
        let with = |offset: usize, value| {
            let mut bytes = HEADER.to_bytes();
            bytes[offset] = value;
            Header::parse(&bytes)
        };
        assert_eq!(with(0, b'X'), Err(HeaderError::NotATrace));
        assert_eq!(with(8, 9), Err(HeaderError::Newer(9)));
        assert_eq!(with(12, 0), Err(HeaderError::Damaged));
        assert_eq!(with(27, 1), Err(HeaderError::TooLarge(2000 + (1 << 24))));
        assert_eq!(Header::parse(&HEADER.to_bytes()[..20]), Err(HeaderError::Cut));
    }

    #[test]
    fn slots_start_on_the_page_after_their_states() {
        assert_eq!(HEADER.slot_offset(1), 8192 + 65536);
    }
}
