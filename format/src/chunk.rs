//! Chunk framing.
//!
//! A chunk has two columns. The *body* grows up from the chunk's header. The *heads*, two bytes for
//! each entry of an event chunk, grow down from its end, so the first entry's head comes last. Apart,
//! they compress better and faster. A *stored* chunk is its header, its body and its heads with no
//! gap, padded to eight bytes.

use crate::field;

pub const CHUNK_BYTES: usize = 64 << 10;
pub const CHUNK_HEADER_BYTES: usize = 48;
pub const CONTENT_BYTES: usize = CHUNK_BYTES - CHUNK_HEADER_BYTES;
/// Written last when a slot is opened, and cleared first when it is reused.
pub const CHUNK_MAGIC: [u8; 4] = *b"\xc7CNK";
/// Where the writer stores its [`Commit`], atomically, after each entry.
pub const COMMIT_OFFSET: usize = 24;
/// Where the writer stores the checksum, and then [`SEALED_OFFSET`]'s byte, when it leaves a chunk.
pub const CHECKSUM_OFFSET: usize = 40;
pub const SEALED_OFFSET: usize = 5;

/// What follows a chunk's header in its slot.
pub type Content = [u8; CONTENT_BYTES];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ChunkKind {
    /// One stream's events. The only kind that is ever overwritten.
    Events = 1,
    /// Records that events refer to: stacks, names and extents.
    Definitions = 2,
    /// Records that a report needs: the process, modules and findings. Never compressed, because
    /// `--guard-from` reads them inside the traced process.
    Essentials = 3,
}

/// How much of a chunk is complete. One word, so that one store publishes an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Commit(pub u64);

impl Commit {
    pub const fn new(body_bytes: usize, entries: usize, events: usize) -> Self {
        Self(body_bytes as u64 | (entries as u64) << 16 | (events as u64) << 32)
    }

    #[inline]
    pub const fn body_bytes(self) -> usize {
        self.0 as u16 as usize
    }

    /// Events, and the ticks and site definitions between them.
    #[inline]
    pub const fn entries(self) -> usize {
        (self.0 >> 16) as u16 as usize
    }

    pub const fn events(self) -> usize {
        (self.0 >> 32) as u16 as usize
    }

    #[inline]
    pub const fn head_bytes(self) -> usize {
        2 * self.entries()
    }

    #[inline]
    pub const fn used_bytes(self) -> usize {
        self.body_bytes() + self.head_bytes()
    }

    #[inline]
    #[must_use]
    pub const fn plus(self, more: Self) -> Self {
        Self(self.0 + more.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ChunkHeader {
    pub kind: ChunkKind,
    /// Whether `checksum` is set. Only event chunks are sealed: records carry their own checksums.
    pub sealed: bool,
    /// The writer. An event stream serves one thread at a time, and passes on when that one ends.
    pub stream: u32,
    /// The chunk's place among its stream's chunks of this kind, from 0.
    pub sequence: u32,
    /// How many events the stream had before this chunk. A stream's last chunk is never overwritten,
    /// so this gives the exact number lost.
    pub first_event: u64,
    pub commit: Commit,
    /// The sizes of the body and the heads as zstd frames; `None` where they are stored as they are.
    pub compressed: Option<(u32, u32)>,
    pub checksum: u32,
}

impl ChunkHeader {
    pub fn open(kind: ChunkKind, stream: u32, sequence: u32, first_event: u64) -> Self {
        Self { kind, sealed: false, stream, sequence, first_event, commit: Commit(0), compressed: None, checksum: 0 }
    }

    pub fn to_bytes(&self) -> [u8; CHUNK_HEADER_BYTES] {
        let (body, heads) = self.compressed.unwrap_or_default();
        let mut bytes = [0; CHUNK_HEADER_BYTES];
        bytes[..4].copy_from_slice(&CHUNK_MAGIC);
        bytes[4..7].copy_from_slice(&[self.kind as u8, self.sealed.into(), self.compressed.is_some().into()]);
        bytes[8..12].copy_from_slice(&self.stream.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.sequence.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.first_event.to_le_bytes());
        bytes[COMMIT_OFFSET..32].copy_from_slice(&self.commit.0.to_le_bytes());
        bytes[32..36].copy_from_slice(&body.to_le_bytes());
        bytes[36..40].copy_from_slice(&heads.to_le_bytes());
        bytes[CHECKSUM_OFFSET..44].copy_from_slice(&self.checksum.to_le_bytes());
        bytes
    }

    /// Returns `None` unless `bytes` start with a header whose sizes are possible.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes.len() < CHUNK_HEADER_BYTES || !bytes.starts_with(&CHUNK_MAGIC) {
            return None;
        }
        let word = |offset| u32::from_le_bytes(field(bytes, offset));
        let kinds = [ChunkKind::Events, ChunkKind::Definitions, ChunkKind::Essentials];
        let header = Self {
            kind: kinds.into_iter().find(|kind| *kind as u8 == bytes[4])?,
            sealed: bytes[SEALED_OFFSET] != 0,
            stream: word(8),
            sequence: word(12),
            first_event: u64::from_le_bytes(field(bytes, 16)),
            commit: Commit(u64::from_le_bytes(field(bytes, COMMIT_OFFSET))),
            compressed: (bytes[6] != 0).then(|| (word(32), word(36))),
            checksum: word(CHECKSUM_OFFSET),
        };
        let possible = header.commit.used_bytes() <= CONTENT_BYTES
            && header.commit.events() <= header.commit.entries()
            && header.stored_bytes() <= 2 * CHUNK_BYTES;
        possible.then_some(header)
    }

    /// The checksum of the chunk's identity and its uncompressed columns.
    pub fn checksum_of(&self, body: &[u8], heads: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.kind as u32);
        hasher.update(&self.to_bytes()[8..32]);
        hasher.update(body);
        hasher.update(heads);
        hasher.finalize()
    }

    /// The committed body and heads of a chunk in its slot.
    pub fn columns<'a>(&self, content: &'a Content) -> (&'a [u8], &'a [u8]) {
        (&content[..self.commit.body_bytes()], &content[CONTENT_BYTES - self.commit.head_bytes()..])
    }

    /// The sizes of the body and the heads in a stored chunk.
    pub fn stored_columns(&self) -> (usize, usize) {
        let plain = (self.commit.body_bytes(), self.commit.head_bytes());
        self.compressed.map_or(plain, |(body, heads)| (body as usize, heads as usize))
    }

    /// The distance from a stored chunk's header to the next one's.
    pub fn stored_bytes(&self) -> usize {
        let (body, heads) = self.stored_columns();
        (CHUNK_HEADER_BYTES + body + heads).next_multiple_of(8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> ChunkHeader {
        let open = ChunkHeader::open(ChunkKind::Events, 3, 4, 5);
        ChunkHeader { sealed: true, commit: Commit::new(9, 3, 2), compressed: Some((4, 1)), checksum: 77, ..open }
    }

    #[test]
    fn round_trips() {
        assert_eq!(ChunkHeader::parse(&sample().to_bytes()), Some(sample()));
        assert_eq!(sample().stored_bytes(), 56);
    }

    #[test]
    fn impossible_sizes_are_no_header() {
        let overfull = ChunkHeader { commit: Commit::new(60_000, 9_000, 0), ..sample() };
        let inflated = ChunkHeader { compressed: Some((u32::MAX, 0)), ..sample() };
        assert_eq!(ChunkHeader::parse(&overfull.to_bytes()), None);
        assert_eq!(ChunkHeader::parse(&inflated.to_bytes()), None);
    }

    #[test]
    fn the_checksum_covers_identity_but_not_compression() {
        let checksum = |header: ChunkHeader| header.checksum_of(b"body", b"heads");
        assert_eq!(checksum(sample()), checksum(ChunkHeader { compressed: None, ..sample() }));
        assert_ne!(checksum(sample()), checksum(ChunkHeader { first_event: 6, ..sample() }));
    }
}
