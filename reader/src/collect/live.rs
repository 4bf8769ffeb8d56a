//! The ring of one running process image, and the archive behind it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};

use cutrace_format::chunk::{CHUNK_BYTES, ChunkHeader};
use cutrace_format::header::{CONTROL_OFFSET, Header, STATES_OFFSET};
use cutrace_format::ring::{Control, Phase, Ring};
use memmap2::{MmapOptions, MmapRaw};

use crate::pack::{is_locked, is_running};
use crate::trace::Packer;

/// An archive stops growing when the disk has less than this free, which leaves room for other processes' findings.
const DISK_HEADROOM: u64 = 16 << 20;
/// The disk is asked each time that an archive has grown by this much.
const GROWTH_STEP: u64 = 256 << 10;

pub(super) struct Live {
    file: File,
    header: Header,
    /// Only the control words and the states. Slots are copied, which keeps them out of this process's memory.
    shared: MmapRaw,
    /// Where in the archive the next chunk goes; `None` once a write has failed.
    archive_end: Option<u64>,
    findings_seen: u64,
}

pub(super) fn has_ended(file: &File, header: &Header) -> bool {
    !is_locked(file).unwrap_or_else(|| is_running(header.pid))
}

impl Live {
    pub fn new(file: File, header: Header) -> io::Result<Self> {
        if file.metadata()?.len() < header.slot_offset(0) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let shared = MmapOptions::new().len(header.slot_offset(0) as usize).map_raw(&file)?;
        // Reading ahead would fill the page cache with the holes of the slots.
        shared.advise(memmap2::Advice::Random)?;
        Ok(Self { file, header, shared, archive_end: Some(0), findings_seen: 0 })
    }

    fn ring(&self) -> Ring<'_> {
        let start = self.shared.as_ptr();
        // SAFETY: the mapping covers the control words and one state for each slot, both aligned. Every
        // process uses them only as atomics, for which any bytes are valid.
        unsafe {
            let states =
                std::slice::from_raw_parts(start.add(STATES_OFFSET).cast::<AtomicU32>(), self.header.slots as usize);
            Ring { control: &*start.add(CONTROL_OFFSET).cast::<Control>(), states }
        }
    }

    pub fn has_ended(&self) -> bool {
        has_ended(&self.file, &self.header)
    }

    pub fn has_new_findings(&mut self) -> bool {
        let findings = self.ring().control.findings.load(Ordering::Acquire);
        std::mem::replace(&mut self.findings_seen, findings) != findings
    }

    /// Whether the archive may hold `more` bytes after `end`.
    fn has_room(&self, end: u64, more: u64) -> bool {
        let is_step = (end + more) / GROWTH_STEP > end / GROWTH_STEP;
        let is_growing =
            || self.file.metadata().is_ok_and(|file| file.len() < self.header.archive_offset() + end + more);
        let is_short = |disk: rustix::fs::StatVfs| {
            disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < DISK_HEADROOM
        };
        end + more <= self.header.archive_limit
            && !(is_step && is_growing() && rustix::fs::fstatvfs(&self.file).is_ok_and(is_short))
    }

    /// Stores and frees the sealed slots, and returns how many. After an error the ring is left to overwrite itself.
    pub fn drain(&mut self, packer: &mut Packer, copy: &mut [u8; CHUNK_BYTES]) -> io::Result<usize> {
        let Some(mut end) = self.archive_end.take() else { return Ok(0) };
        let (ring, mut stored) = (self.ring(), 0);
        for slot in 0..ring.slots_used() {
            let state = ring.state(slot);
            if state.phase() != Phase::Sealed {
                continue;
            }
            self.file.read_exact_at(copy, self.header.slot_offset(slot))?;
            let header = ChunkHeader::parse(copy).filter(|_| ring.is_unchanged(slot, state));
            let (Some(header), Some(content)) = (header, copy.last_chunk()) else { continue };
            let (body, heads) = header.columns(content);
            let chunk = packer.pack(header, body, heads);
            // Starting over drops the oldest chunks as new ones cover them.
            if !self.has_room(end, chunk.len() as u64) {
                self.file.set_len(self.header.archive_offset() + std::mem::take(&mut end))?;
            }
            self.file.write_all_at(chunk, self.header.archive_offset() + end)?;
            ring.release(slot, state);
            (end, stored) = (end + chunk.len() as u64, stored + 1);
        }
        self.archive_end = Some(end);
        Ok(stored)
    }
}
