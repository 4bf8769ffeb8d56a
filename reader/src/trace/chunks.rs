//! Loads one chunk's columns.

use std::cell::RefCell;

use cutrace_format::chunk::{CHUNK_BYTES, CHUNK_HEADER_BYTES, ChunkHeader, ChunkKind};
use zstd::zstd_safe::DCtx;

use super::source::Bytes;

/// Where a chunk lies.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chunk {
    pub header: ChunkHeader,
    pub offset: u64,
    /// In a slot, the heads lie at the slot's end instead of right after the body.
    pub in_slot: bool,
}

impl Chunk {
    /// Equal for copies of one chunk.
    pub fn identity(&self) -> (ChunkKind, u32, u32) {
        (self.header.kind, self.header.stream, self.header.sequence)
    }

    /// Whether a running process has reused the slot since it was indexed.
    pub fn was_overwritten(&self, bytes: &Bytes) -> bool {
        let is_still_there = |header| Self { header, ..*self }.identity() == self.identity();
        self.in_slot && !read_header(bytes, self.offset).is_some_and(is_still_there)
    }
}

#[derive(Debug)]
pub(crate) struct Unreadable;

/// Buffers for a chunk's uncompressed content.
#[derive(Default)]
pub(crate) struct Columns {
    pub body: Vec<u8>,
    pub heads: Vec<u8>,
}

thread_local! {
    static UNPACKER: RefCell<(DCtx<'static>, Vec<u8>)> = RefCell::new((DCtx::create(), Vec::new()));
}

impl Columns {
    /// After an error `body` holds what could be read, in which records may still be intact.
    pub fn load(&mut self, bytes: &Bytes, chunk: &Chunk) -> Result<(), Unreadable> {
        let header = &chunk.header;
        let body_offset = chunk.offset + CHUNK_HEADER_BYTES as u64;
        let (body_bytes, head_bytes) = (header.commit.body_bytes(), header.commit.head_bytes());
        let (stored_body, stored_heads) = header.stored_columns();
        let heads_offset = match chunk.in_slot {
            true => chunk.offset + (CHUNK_BYTES - head_bytes) as u64,
            false => body_offset + stored_body as u64,
        };
        let read = |offset, stored, plain, column: &mut Vec<u8>| match header.compressed {
            None => bytes.read_into(offset, plain, column).map_err(|_| Unreadable),
            Some(_) => unpack(bytes, offset, stored, plain, column),
        };
        read(body_offset, stored_body, body_bytes, &mut self.body)?;
        read(heads_offset, stored_heads, head_bytes, &mut self.heads)?;
        let whole = self.body.len() == body_bytes && self.heads.len() == head_bytes;
        let intact = match header.sealed {
            true => header.checksum_of(&self.body, &self.heads) == header.checksum,
            false => chunk.in_slot && !chunk.was_overwritten(bytes),
        };
        if whole && intact { Ok(()) } else { Err(Unreadable) }
    }
}

pub(super) fn read_header(bytes: &Bytes, offset: u64) -> Option<ChunkHeader> {
    ChunkHeader::parse(bytes.read(offset, &mut [0; CHUNK_HEADER_BYTES]).ok()?)
}

/// The output's size is fixed beforehand, so a frame that claims more just fails.
fn unpack(bytes: &Bytes, offset: u64, stored: usize, plain: usize, column: &mut Vec<u8>) -> Result<(), Unreadable> {
    UNPACKER.with_borrow_mut(|(context, frame)| {
        column.resize(plain, 0);
        let read = bytes.read_into(offset, stored, frame).ok();
        let length = read.and_then(|()| context.decompress(column.as_mut_slice(), frame).ok());
        column.truncate(length.unwrap_or(0));
        length.map(drop).ok_or(Unreadable)
    })
}
