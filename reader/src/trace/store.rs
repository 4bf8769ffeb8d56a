//! Writes stored chunks, and packed traces.

use std::io::{self, Seek, Write};

use cutrace_format::chunk::{CHUNK_HEADER_BYTES, ChunkHeader, ChunkKind, Commit};
use cutrace_format::header::{Architecture, Header, STATES_OFFSET};
use cutrace_format::ring::Counters;
use zstd::zstd_safe::{self, CCtx};

/// Records are never stored smaller than this part of their size, so a reader can refuse what claims more.
pub(super) const MAX_RECORD_RATIO: usize = 16;
/// Less than this saves no disk block, and a short process's trace is packed sooner without.
const WORTH_COMPRESSING: usize = 1024;
const LEVEL: i32 = 1;

/// Turns columns into stored chunks.
#[derive(Default)]
pub(crate) struct Packer {
    context: CCtx<'static>,
    frames: [Vec<u8>; 2],
    stored: Vec<u8>,
}

impl Packer {
    /// The stored form of a chunk, sealed if it was not.
    pub fn pack(&mut self, mut header: ChunkHeader, body: &[u8], heads: &[u8]) -> &[u8] {
        if !header.sealed {
            (header.sealed, header.checksum) = (true, header.checksum_of(body, heads));
        }
        header.compressed = self.compress(header.kind, [body, heads]);
        let columns = if header.compressed.is_some() { [&self.frames[0][..], &self.frames[1]] } else { [body, heads] };
        self.stored.clear();
        self.stored.extend_from_slice(&header.to_bytes());
        columns.iter().for_each(|column| self.stored.extend_from_slice(column));
        self.stored.resize(header.stored_bytes(), 0);
        &self.stored
    }

    fn compress(&mut self, kind: ChunkKind, columns: [&[u8]; 2]) -> Option<(u32, u32)> {
        let plain = columns[0].len() + columns[1].len();
        if kind == ChunkKind::Essentials || plain < WORTH_COMPRESSING {
            return None;
        }
        for (frame, column) in self.frames.iter_mut().zip(columns) {
            frame.clear();
            frame.reserve(zstd_safe::compress_bound(column.len()));
            self.context.compress(frame, column, LEVEL).ok()?;
        }
        let [body, heads] = self.frames.each_ref().map(Vec::len);
        let believable = kind == ChunkKind::Events || plain <= MAX_RECORD_RATIO * (CHUNK_HEADER_BYTES + body + heads);
        (body + heads < plain && believable).then_some((body as u32, heads as u32))
    }

    /// The stored chunks of `records`, which all go into chunks of one `kind`, under a `stream` of their own.
    pub fn pack_records(&mut self, kind: ChunkKind, stream: u32, records: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
        let mut bodies: Vec<Vec<u8>> = Vec::new();
        for record in records {
            match bodies.last_mut() {
                Some(body) if body.len() + record.len() <= cutrace_format::chunk::CONTENT_BYTES => body.extend(record),
                _ => bodies.push(record),
            }
        }
        let mut stored = Vec::new();
        for (sequence, body) in (0..).zip(bodies) {
            let commit = Commit::new(body.len(), 0, 0);
            let header = ChunkHeader { commit, ..ChunkHeader::open(kind, stream, sequence, 0) };
            stored.extend_from_slice(self.pack(header, &body, &[]));
        }
        stored
    }
}

/// Writes a packed trace. Its header holds its length, by which a reader notices a cut.
pub(crate) fn write_packed<W: Write + Seek>(
    output: &mut W,
    header: Header,
    architecture: Architecture,
    counters: Counters,
    write_chunks: impl FnOnce(&mut W) -> io::Result<()>,
) -> io::Result<()> {
    output.write_all(&[0; STATES_OFFSET])?;
    write_chunks(output)?;
    let header = Header { slots: 0, event_slots: 0, collector: 0, archive_limit: output.stream_position()?, ..header };
    output.rewind()?;
    output.write_all(
        [header.to_bytes_for(architecture), Counters { slots_used: 0, ..counters }.to_bytes()].as_flattened(),
    )?;
    output.flush()
}
