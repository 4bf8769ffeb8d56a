//! Replaces the file that a process wrote by a packed one: compressed, and without unused slots.

#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use cutrace_format::chunk::{CONTENT_BYTES, ChunkKind};
use cutrace_format::header::{HEADER_BYTES, Header};
use cutrace_format::record::Record;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::symbols::Symbolizer;
use crate::trace::{Author, Bytes, Chunk, Columns, Index, Packer, Problem, Processes, Sighting, Trace};
use crate::trace::{has_no_writer, is_locked, open_regular, write_packed};

/// The stream of the chunks that hold stored symbols, which no writer has.
const SYMBOLS_STREAM: u32 = u32::MAX;
const SYMBOLS_PIECE_BYTES: usize = CONTENT_BYTES - 64;

/// What became of a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packed {
    /// It was replaced; these are the bytes of disk that it took before and takes now.
    Replaced { before: u64, after: u64 },
    /// It was packed already, and there was nothing to add.
    Unchanged,
    /// Its process is still writing it, or ran where its end cannot be seen from here.
    Live,
    /// It is damaged, and packing would hide that.
    Damaged,
}

/// Packs a trace in place, atomically. With a `symbolizer`, it can afterwards be read without the binaries.
pub fn pack(trace: &Trace, symbolizer: Option<&Symbolizer>) -> Result<Packed, Problem> {
    let path = trace.path().canonicalize()?;
    // Asked first, so that what is read afterwards is final.
    let may_be_live = may_be_live(trace, &path)?;
    let file = open_in_place(&path)?;
    let before = file.metadata()?.blocks() * 512;
    let bytes = Bytes::File(file);
    let index = Index::read(&bytes)?;
    if may_be_live && !index.header.is_packed() {
        return Ok(Packed::Live);
    }
    if index.header.is_packed() && symbolizer.is_none() {
        return Ok(Packed::Unchanged);
    }
    let symbols = symbolizer.map(|symbolizer| symbolizer.resolve_all(trace));
    match replace(&path, &bytes, index, symbols.as_deref(), &mut Packer::default(), File::sync_all)? {
        true => Ok(Packed::Replaced { before, after: path.metadata()?.blocks() * 512 }),
        false => Ok(Packed::Damaged),
    }
}

fn may_be_live(trace: &Trace, path: &Path) -> io::Result<bool> {
    let (file, mut start) = (open_regular(path)?, [0; HEADER_BYTES]);
    file.read_exact_at(&mut start, 0)?;
    let Some(header) = Header::parse(&start).ok().filter(|header| !header.is_packed()) else { return Ok(false) };
    if is_locked(&file) {
        return Ok(true);
    }
    let (author, processes) = (Author::of(path, &file, &start)?, Processes::now());
    let is_here = rustix::system::uname().nodename().to_bytes() == trace.process().host;
    Ok(match processes.look_for(&author) {
        Sighting::Absent if is_here && processes.shares_namespace_with(&author) => false,
        Sighting::Running if is_here => true,
        _ => {
            // An image cuts off its unused slots as it ends, also by an exec.
            let has_said_so = trace.records().ending.is_some() || file.metadata()?.len() < header.archive_offset();
            !has_said_so && !has_no_writer(&file)
        }
    })
}

/// Opens a trace that is to be changed or replaced, and not whatever a symlink in its place names.
pub(crate) fn open_in_place(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

/// Returns false, and leaves the file alone, if it is damaged. `settle` runs before the new file takes its place.
pub(crate) fn replace(
    path: &Path,
    bytes: &Bytes,
    index: Index,
    symbols: Option<&[u8]>,
    packer: &mut Packer,
    settle: fn(&File) -> io::Result<()>,
) -> io::Result<bool> {
    if !index.damage.is_empty() {
        return Ok(false);
    }
    let mut chunks = in_order_of_worth(&index.chunks);
    chunks.retain(|chunk| {
        symbols.is_none() || chunk.header.stream != SYMBOLS_STREAM || chunk.header.kind != ChunkKind::Definitions
    });
    let pieces = (0..).zip(symbols.unwrap_or_default().chunks(SYMBOLS_PIECE_BYTES));
    let records = pieces.map(|(piece, bytes)| Record::Symbols { piece, bytes: bytes.into() }.to_bytes());
    let symbols = packer.pack_records(ChunkKind::Definitions, SYMBOLS_STREAM, records);

    let temporary = tempfile::Builder::new().prefix(".packing.").tempfile_in(path.with_file_name(""))?;
    let output = BufWriter::with_capacity(128 << 10, temporary.as_file());
    let is_intact = write(output, bytes, &index, &chunks, &symbols, packer)?;
    if is_intact {
        settle(temporary.as_file())?;
        // ext4 starts writing a file out when it is renamed over another. After a swap, the old one goes with `temporary`.
        if renameat_with(CWD, temporary.path(), CWD, path, RenameFlags::EXCHANGE).is_err() {
            temporary.persist(path)?;
        }
    }
    Ok(is_intact)
}

/// A packed copy of all that a report needs: the records, and each stream's last events. `None` if it is damaged.
pub(crate) fn abridged(bytes: &Bytes, index: &Index, packer: &mut Packer) -> io::Result<Option<Vec<u8>>> {
    let (mut chunks, mut streams_seen) = (in_order_of_worth(&index.chunks), HashSet::new());
    chunks.retain(|chunk| chunk.header.kind != ChunkKind::Events || streams_seen.insert(chunk.header.stream));
    let mut copy = io::Cursor::new(Vec::new());
    let is_intact = index.damage.is_empty() && write(&mut copy, bytes, index, &chunks, &[], packer)?;
    Ok(is_intact.then_some(copy.into_inner()))
}

/// Writes a packed trace of `chunks` and the stored chunks in `added`. Returns whether all could be read.
fn write(
    mut output: impl Write + Seek,
    bytes: &Bytes,
    index: &Index,
    chunks: &[&Chunk],
    added: &[u8],
    packer: &mut Packer,
) -> io::Result<bool> {
    let (mut columns, mut is_intact) = (Columns::default(), true);
    write_packed(&mut output, index.header, index.architecture, index.counters, |output| {
        for chunk in chunks {
            if chunk.in_slot {
                is_intact &= columns.load(bytes, chunk).is_ok();
                output.write_all(packer.pack(chunk.header, &columns.body, &columns.heads))?;
            } else {
                bytes.read_into(chunk.offset, chunk.header.stored_bytes(), &mut columns.body)?;
                is_intact &= columns.body.len() == chunk.header.stored_bytes();
                output.write_all(&columns.body)?;
            }
        }
        output.write_all(added)
    })?;
    Ok(is_intact)
}

/// A cut takes a file's end, so findings come first, and then each stream's last chunk, which says how many
/// events the stream had.
fn in_order_of_worth(chunks: &[Chunk]) -> Vec<&Chunk> {
    let streams =
        || chunks.chunk_by(|one, next| (one.header.kind, one.header.stream) == (next.header.kind, next.header.stream));
    let of_kind = |kind| streams().filter(move |stream| stream[0].header.kind == kind);
    let records = of_kind(ChunkKind::Essentials).chain(of_kind(ChunkKind::Definitions)).flatten();
    let events = || of_kind(ChunkKind::Events).filter_map(<[Chunk]>::split_last);
    records.chain(events().map(|(last, _)| last)).chain(events().flat_map(|(_, earlier)| earlier)).collect()
}
