//! Finds a file's chunks without keeping their content.

use cutrace_format::chunk::{CHUNK_BYTES, CHUNK_HEADER_BYTES, CHUNK_MAGIC, ChunkKind};
use cutrace_format::header::{Architecture, CONTROL_OFFSET, Header, HeaderError, MAGIC, STATES_OFFSET};
use cutrace_format::ring::{Counters, Phase, State};

use super::chunks::{Chunk, Columns, read_header};
use super::error::{Damage, Problem};
use super::source::Bytes;

const SLOT_ALIGNMENT: u64 = 4096;

pub(crate) struct Index {
    pub header: Header,
    pub architecture: Architecture,
    pub counters: Counters,
    /// One copy of each, by kind, stream and sequence.
    pub chunks: Vec<Chunk>,
    pub damage: Vec<Damage>,
}

impl Index {
    pub fn read(bytes: &Bytes) -> Result<Self, Problem> {
        let mut start = [0; STATES_OFFSET];
        let start = bytes.read(0, &mut start)?;
        let length = bytes.length()?;
        let counters = start.get(CONTROL_OFFSET..).and_then(|rest| rest.first_chunk()).map(Counters::parse);
        let mut index = Self {
            header: Header::default(),
            architecture: Architecture::X86_64,
            counters: Counters::default(),
            chunks: Vec::new(),
            damage: Vec::new(),
        };
        match (Header::parse(start), counters) {
            (Ok(header), Some(counters)) => {
                (index.header, index.architecture, index.counters) = (header, Architecture::parse(start), counters);
                index.read_chunks(bytes, length)?;
            }
            (Ok(_), None) => return Err(Problem::Header(HeaderError::Cut)),
            (Err(HeaderError::Damaged), _) => {
                index.damage.push(Damage::Header);
                index.read_stored(bytes, STATES_OFFSET as u64, length);
                if index.chunks.is_empty() {
                    return Err(Problem::Header(HeaderError::Damaged));
                }
            }
            (Err(HeaderError::NotATrace), _) if start.iter().take(MAGIC.len()).all(|byte| *byte == 0) => {
                index.damage.push(Damage::Header);
                index.read_stored(bytes, STATES_OFFSET as u64, length);
                // A process writes its header before any chunk, so it may have written both by now.
                let is_starting = bytes.read(0, &mut [0; MAGIC.len()])? == MAGIC;
                if index.chunks.is_empty() || is_starting {
                    return Err(Problem::Unstarted);
                }
            }
            (Err(HeaderError::NotATrace), _) => return Err(Problem::NotATrace),
            (Err(other), _) => return Err(Problem::Header(other)),
        }
        // The sort is stable, so the copy that was found first stays.
        index.chunks.sort_by_key(Chunk::identity);
        index.chunks.dedup_by_key(|chunk| chunk.identity());
        Ok(index)
    }

    fn read_chunks(&mut self, bytes: &Bytes, length: u64) -> Result<(), Problem> {
        let stale = self.read_slots(bytes, length)?;
        // The collector may have stored more since, and then released a slot that was just seen as free.
        let length = if stale.is_empty() { length } else { bytes.length()? };
        let skipped = self.read_stored(bytes, self.header.archive_offset(), length);
        self.chunks.extend(stale);
        // A collector's archive wraps, which leaves the ends of old chunks behind; a packed file has no such gaps.
        if self.header.is_packed() {
            let expected = self.header.archive_limit;
            if length < expected {
                self.damage.push(Damage::Cut { length, expected });
            } else if skipped > 0 {
                self.damage.push(Damage::Bytes(skipped));
            }
        }
        Ok(())
    }

    /// Returns the chunks of free slots apart: a writer may take those at any time, so a stored copy is better.
    fn read_slots(&mut self, bytes: &Bytes, length: u64) -> Result<Vec<Chunk>, Problem> {
        let mut states = Vec::new();
        let used = self.counters.slots_used.min(self.header.slots);
        bytes.read_into(STATES_OFFSET as u64, 4 * self.header.slots as usize, &mut states)?;
        let mut expected = if used > 0 { self.header.slot_offset(0) } else { 0 };
        let (mut stale, mut unreadable) = (Vec::new(), 0);
        for (slot, word) in (0..).zip(states.as_chunks().0) {
            let state = State(u32::from_le_bytes(*word));
            let offset = self.header.slot_offset(slot);
            if state.0 != 0 {
                expected = offset + CHUNK_BYTES as u64;
            } else if slot >= used {
                continue;
            }
            if offset >= length {
                continue;
            }
            match read_header(bytes, offset).filter(|header| header.compressed.is_none()) {
                Some(header) if state.phase() == Phase::Free => stale.push(Chunk { header, offset, in_slot: true }),
                Some(header) => self.chunks.push(Chunk { header, offset, in_slot: true }),
                None if self.should_hold_chunk(bytes, slot, state)? => unreadable += CHUNK_BYTES as u64,
                None => {}
            }
        }
        if length < expected {
            self.damage.push(Damage::Cut { length, expected });
        } else if unreadable > 0 {
            self.damage.push(Damage::Bytes(unreadable));
        }
        Ok(stale)
    }

    /// A slot that a writer is just opening has no magic yet, and is no damage.
    fn should_hold_chunk(&self, bytes: &Bytes, slot: u32, state: State) -> Result<bool, Problem> {
        let (mut word, mut magic) = ([0; 4], [0; 4]);
        bytes.read(STATES_OFFSET as u64 + 4 * u64::from(slot), &mut word)?;
        bytes.read(self.header.slot_offset(slot), &mut magic)?;
        let being_opened = state.phase() != Phase::Sealed && (magic == [0; 4] || magic == CHUNK_MAGIC);
        Ok(u32::from_le_bytes(word) == state.0 && !being_opened)
    }

    /// Walks chunks that lie back to back, and returns how many bytes belonged to none.
    fn read_stored(&mut self, bytes: &Bytes, mut offset: u64, length: u64) -> u64 {
        let mut columns = Columns::default();
        let mut unclaimed = length.saturating_sub(offset);
        let mut current = if offset < length { read_header(bytes, offset) } else { None };
        while offset < length {
            if let Some(header) = current {
                let chunk = Chunk { header, offset, in_slot: false };
                let end = offset + header.stored_bytes() as u64;
                current = read_header(bytes, end);
                // A header's sizes are right if they lead to the next one.
                let fits = header.sealed && (end == length || current.is_some());
                if fits || columns.load(bytes, &chunk).is_ok() {
                    self.chunks.push(chunk);
                    unclaimed = unclaimed.saturating_sub(end - offset);
                    offset = end;
                    continue;
                }
                let slot = Chunk { in_slot: true, ..chunk };
                let may_be_slot = self.damage.contains(&Damage::Header) && offset.is_multiple_of(SLOT_ALIGNMENT);
                if may_be_slot && columns.load(bytes, &slot).is_ok() {
                    self.chunks.push(slot);
                } else if header.kind != ChunkKind::Events {
                    // Records carry their own checksums, so some may be intact.
                    self.chunks.push(chunk);
                }
            }
            (offset, current) = match find_header(bytes, offset + 8, length) {
                Some(next) => (next, read_header(bytes, next)),
                None => break,
            };
        }
        unclaimed
    }
}

/// The next place, at a multiple of eight bytes, that starts with a chunk's magic.
fn find_header(bytes: &Bytes, mut offset: u64, length: u64) -> Option<u64> {
    let mut window = [0; 4096];
    while offset + CHUNK_HEADER_BYTES as u64 <= length {
        offset = bytes.skip_hole(offset)?;
        let read = bytes.read(offset, &mut window).ok().filter(|read| !read.is_empty())?;
        if let Some(place) = read.chunks_exact(8).position(|word| word.starts_with(&CHUNK_MAGIC)) {
            return Some(offset + 8 * place as u64);
        }
        offset += window.len() as u64;
    }
    None
}
