//! The encoding of one chunk of events. Every chunk decodes by itself.
//!
//! An entry's 16-bit head holds a slot in the table of sites (9 bits), whether it is predicted from
//! the latest allocation instead of its site's last event (1 bit), and a width code for each of
//! `first`, `second` and `size` (2 bits each: 0, 1, 3 or 8 bytes). The body holds the addresses as
//! differences from their prediction, and the size itself unless it is as predicted. The head
//! [`NOTE_HEAD`] announces a [`Note`] in postcard's encoding, or an [`Extension`].

use crate::chunk::{CONTENT_BYTES, Commit, Content};
use crate::event::{Entry, HostEvent, Note, Operation, Site};
use crate::extension::{ALONE, Extension};

const SLOTS: usize = 512;
const SLOT_SHIFT: u32 = 7;
const FROM_LATEST: u16 = 1 << 6;
/// No event has this head: one that is predicted from the latest allocation has a short `first`.
const NOTE_HEAD: u16 = u16::MAX;
/// How postcard names [`Note::Define`].
const DEFINE_VARIANT: u32 = 1;
const SIZE_BUCKETS: usize = 64;
const WIDTHS: [usize; 4] = [0, 1, 3, 8];

/// For `first`, `second` and `size`, by the value's leading zeros: its width, and above that its code as it
/// stands in the head. The three add up to an event's.
const FIELDS: [[u32; 65]; 3] = {
    let (mut fields, mut zeros) = ([[0; 65]; 3], 0);
    while zeros < 64 {
        let code = match 64 - zeros {
            ..=8 => 1,
            9..=24 => 2,
            _ => 3,
        };
        let (width, code) = (WIDTHS[code] as u32, (code as u32) << 16);
        (fields[0][zeros], fields[1][zeros], fields[2][zeros]) = (code << 4 | width, code << 2 | width, code | width);
        zeros += 1;
    }
    fields
};

/// The room that a writer must have before each event: enough for a tick, a definition and the event.
pub const MAX_ENTRY_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
struct Last {
    /// The writer's own name for the site; 0 while the slot is empty.
    key: u64,
    first: u64,
    second: u64,
    size: u64,
}

/// What both sides remember in order to predict.
struct Model {
    sites: [Last; SLOTS],
    /// The latest allocation of each rough size, since an allocator keeps like sizes together.
    by_size: [u64; SIZE_BUCKETS],
    latest_address: u64,
    latest_size: u64,
}

impl Model {
    const EMPTY: Self = Self {
        sites: [Last { key: 0, first: 0, second: 0, size: 0 }; SLOTS],
        by_size: [0; SIZE_BUCKETS],
        latest_address: 0,
        latest_size: 0,
    };
}

#[inline(always)]
fn size_bucket(size: u64) -> usize {
    (size.wrapping_add(15) / 16) as usize % SIZE_BUCKETS
}

#[inline(always)]
fn zigzag(value: u64, predicted: u64) -> u64 {
    let difference = value.wrapping_sub(predicted) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

#[inline(always)]
fn unzigzag(coded: u64, predicted: u64) -> u64 {
    predicted.wrapping_add((coded >> 1) ^ (coded & 1).wrapping_neg())
}

/// Block addresses are multiples of 16, nearly always.
#[inline(always)]
fn in_granules(address: u64) -> u64 {
    address.rotate_right(4)
}

#[inline(always)]
fn field(index: usize, value: u64) -> u32 {
    FIELDS[index][value.leading_zeros() as usize]
}

/// A number's bytes in postcard's encoding, seven bits in each, and their count.
#[inline(always)]
fn varint(value: u32) -> (u64, usize) {
    let count = (value | 1).ilog2() as usize / 7 + 1;
    let digits = (0..5).fold(0, |bytes, index| bytes | (u64::from(value) >> (7 * index) & 0x7f) << (8 * index));
    (digits | 0x8080_8080 & ((1 << (8 * (count - 1))) - 1), count)
}

/// A site's place in the [`Encoder`]'s table.
#[derive(Debug, Clone, Copy)]
pub struct Slot(usize);

/// Fills one chunk. All zero is its initial state.
pub struct Encoder {
    commit: Commit,
    model: Model,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { commit: Commit(0), model: Model::EMPTY }
    }
}

impl Encoder {
    /// Starts a new chunk.
    pub fn reset(&mut self) {
        self.commit = Commit(0);
        self.model.sites.fill(Last::default());
        self.model.by_size.fill(0);
        (self.model.latest_address, self.model.latest_size) = (0, 0);
    }

    /// What to publish after an entry.
    #[inline(always)]
    pub fn commit(&self) -> Commit {
        self.commit
    }

    #[inline(always)]
    fn home(key: u64) -> usize {
        ((key as u32).wrapping_mul(0x9e37_79b1) >> 23) as usize
    }

    /// Finds the site that was defined with `key`, which is any non-zero name that the writer likes.
    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<Slot> {
        let home = Self::home(key);
        if self.model.sites[home].key == key {
            return Some(Slot(home));
        }
        (self.model.sites[home ^ 1].key == key).then_some(Slot(home ^ 1))
    }

    pub fn define(&mut self, content: &mut Content, key: u64, site: Site) -> Slot {
        let home = Self::home(key);
        let empty = [home, home ^ 1].into_iter().find(|slot| self.model.sites[*slot].key == 0);
        let slot = empty.unwrap_or(home ^ (self.commit.body_bytes() & 1));
        // The evicted site's values stay: they predict better than zeros.
        self.model.sites[slot].key = key;
        // A large program defines a site for every few events, and this takes a fraction of postcard's time.
        let Site { operation, continues, call, stack } = site;
        let (commit, mut length) = (self.commit, 0);
        let body = &mut content[commit.body_bytes()..commit.body_bytes() + 64];
        for value in [DEFINE_VARIANT, slot as u32, operation as u32, continues.into(), call.into(), stack] {
            let (bytes, count) = varint(value);
            body[length % 32..][..8].copy_from_slice(&bytes.to_le_bytes());
            length += count;
        }
        self.finish(content, commit, NOTE_HEAD, Commit::new(length, 1, 0));
        Slot(slot)
    }

    /// Makes every site unknown, for when keys change their meaning.
    pub fn forget_sites(&mut self) {
        self.model.sites.iter_mut().for_each(|site| site.key = 0);
    }

    pub fn note(&mut self, content: &mut Content, note: &Note) {
        let room = &mut content[self.commit.body_bytes()..][..MAX_ENTRY_BYTES / 2];
        let length = postcard::to_slice(note, room).map_or(0, |bytes| bytes.len());
        self.finish(content, self.commit, NOTE_HEAD, Commit::new(length, 1, matches!(note, Note::Cuda(_)).into()));
    }

    /// Appends an event. `operation` must be its site's; a constant here leaves only one branch's code.
    #[inline(always)]
    pub fn event(&mut self, content: &mut Content, slot: Slot, operation: Operation, [first, second, size]: [u64; 3]) {
        let (model, commit) = (&mut self.model, self.commit);
        let last = &mut model.sites[slot.0 % SLOTS];
        let mut head = (slot.0 as u32) << SLOT_SHIFT;
        let mut predicted_size = last.size;
        let (mut coded_first, mut coded_second) = (0, 0);
        match operation {
            Operation::Allocate | Operation::Reallocate => {
                let neighbour = &mut model.by_size[size_bucket(size)];
                coded_first += zigzag(in_granules(first), *neighbour);
                *neighbour = in_granules(first);
                if operation == Operation::Reallocate {
                    coded_second = zigzag(in_granules(second), in_granules(first));
                }
                (model.latest_address, model.latest_size) = (first, size);
            }
            Operation::Free => {
                coded_first += zigzag(in_granules(first), last.first);
                last.first = in_granules(first);
            }
            _ => {
                let into_latest = first.wrapping_sub(model.latest_address);
                let from_latest = into_latest <= 0xff;
                coded_first += std::hint::select_unpredictable(from_latest, into_latest, zigzag(first, last.first));
                predicted_size =
                    std::hint::select_unpredictable(first == model.latest_address, model.latest_size, predicted_size);
                head += std::hint::select_unpredictable(from_latest, FROM_LATEST.into(), 0);
                last.first = first;
                if !matches!(operation, Operation::Read | Operation::Write) {
                    coded_second = zigzag(second, last.second);
                    last.second = second;
                }
            }
        }
        last.size = size;
        // Each field is stored whole, and the next overwrites its excess. The masks only spare bounds checks.
        let body = &mut content[commit.body_bytes()..commit.body_bytes() + 40];
        body[..8].copy_from_slice(&coded_first.to_le_bytes());
        let mut fields = field(0, coded_first);
        if !matches!(operation, Operation::Allocate | Operation::Free | Operation::Read | Operation::Write) {
            body[fields as usize % 32..][..8].copy_from_slice(&coded_second.to_le_bytes());
            fields += field(1, coded_second);
        }
        // Most frees have no size.
        if operation != Operation::Free || size != predicted_size {
            body[fields as usize % 32..][..8].copy_from_slice(&size.to_le_bytes());
            fields += field(2, std::hint::select_unpredictable(size == predicted_size, 0, size | 1));
        }
        self.finish(content, commit, (head + (fields >> 16)) as u16, Commit::new((fields as u8).into(), 1, 1));
    }

    #[inline(always)]
    fn finish(&mut self, content: &mut Content, commit: Commit, head: u16, added: Commit) {
        content.as_chunks_mut().0[(CONTENT_BYTES / 2 - 1).wrapping_sub(commit.entries())] = head.to_le_bytes();
        self.commit = commit.plus(added);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a chunk of events is damaged")]
pub struct Undecodable;

/// Reads one chunk. It holds no borrow, so a caller can keep it beside the columns.
pub struct Decoder {
    model: Model,
    sites: [Option<Site>; SLOTS],
    body_read: usize,
    heads_read: usize,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { model: Model::EMPTY, sites: [None; SLOTS], body_read: 0, heads_read: 0 }
    }
}

impl Decoder {
    /// Returns the next entry of the columns, which must be the same on every call.
    #[inline]
    pub fn next(&mut self, body: &[u8], heads: &[u8]) -> Result<Option<Entry>, Undecodable> {
        while let Some(head) = heads[..heads.len() - self.heads_read].last_chunk() {
            self.heads_read += 2;
            let head = u16::from_le_bytes(*head);
            if head != NOTE_HEAD {
                return self.event(body, head).map(|event| Some(Entry::Host(event)));
            }
            if let [ALONE, extension @ ..] = &body[self.body_read..] {
                // None of today's says anything about events.
                let (_, rest) = Extension::take(extension).ok_or(Undecodable)?;
                self.body_read = body.len() - rest.len();
                continue;
            }
            let (note, rest) = postcard::take_from_bytes(&body[self.body_read..]).map_err(|_| Undecodable)?;
            self.body_read = body.len() - rest.len();
            match note {
                Note::Define { slot, site } => *self.sites.get_mut(usize::from(slot)).ok_or(Undecodable)? = Some(site),
                note => return Ok(Some(Entry::Note(note))),
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn value(&mut self, body: &[u8], code: u16) -> Result<u64, Undecodable> {
        const MASKS: [u64; 4] = [0, 0xff, 0xff_ffff, u64::MAX];
        let code = usize::from(code & 3);
        let rest = &body[self.body_read..];
        let word = match rest.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None if rest.len() < WIDTHS[code] => return Err(Undecodable),
            None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        self.body_read += WIDTHS[code];
        Ok(word & MASKS[code])
    }

    #[inline(always)]
    fn event(&mut self, body: &[u8], head: u16) -> Result<HostEvent, Undecodable> {
        let slot = usize::from(head >> SLOT_SHIFT);
        let site = self.sites[slot].ok_or(Undecodable)?;
        let (coded_first, coded_second) = (self.value(body, head >> 4)?, self.value(body, head >> 2)?);
        let coded_size = self.value(body, head)?;
        let model = &mut self.model;
        let last = &mut model.sites[slot];
        let size_or = |predicted| if head & 3 == 0 { predicted } else { coded_size };
        let mut event = HostEvent { site, first: 0, second: 0, size: size_or(last.size) };
        match site.operation {
            Operation::Allocate | Operation::Reallocate => {
                let neighbour = &mut model.by_size[size_bucket(event.size)];
                *neighbour = unzigzag(coded_first, *neighbour);
                event.first = neighbour.rotate_left(4);
                if site.operation == Operation::Reallocate {
                    event.second = unzigzag(coded_second, *neighbour).rotate_left(4);
                }
                (model.latest_address, model.latest_size) = (event.first, event.size);
            }
            Operation::Free => {
                last.first = unzigzag(coded_first, last.first);
                event.first = last.first.rotate_left(4);
            }
            operation => {
                last.first = match head & FROM_LATEST {
                    0 => unzigzag(coded_first, last.first),
                    _ => model.latest_address.wrapping_add(coded_first),
                };
                event.first = last.first;
                if event.first == model.latest_address {
                    event.size = size_or(model.latest_size);
                }
                if !matches!(operation, Operation::Read | Operation::Write) {
                    last.second = unzigzag(coded_second, last.second);
                    event.second = last.second;
                }
            }
        }
        last.size = event.size;
        Ok(event)
    }
}
