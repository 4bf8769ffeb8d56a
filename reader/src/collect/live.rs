//! The ring of one running process image, and the archive behind it.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use cutrace_format::chunk::{CHUNK_BYTES, ChunkHeader};
use cutrace_format::header::Header;
use cutrace_format::ring::{Phase, Ring};

use super::shared::SharedRing;
use super::tracked::Tracked;
use crate::trace::{Author, Packer, Processes, Sighting, is_locked};

/// An archive stops growing when the disk has less than this free, which leaves room for other processes' findings.
const DISK_HEADROOM: u64 = 16 << 20;
/// The disk is asked each time that an archive has grown by this much.
const GROWTH_STEP: u64 = 256 << 10;
/// Reading a process's mappings holds up its own `mmap`, so it happens ever more rarely, down to this.
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(4);

pub(super) struct Live {
    pub tracked: Tracked,
    author: Author,
    found: Instant,
    next_look: Instant,
    /// Only the control words and the states. Slots are copied, which keeps them out of this process's memory.
    shared: Option<SharedRing>,
    /// Where in the archive the next chunk goes; `None` once draining has failed.
    archive_end: Option<u64>,
    findings_seen: u64,
}

impl Live {
    pub fn new(tracked: Tracked, author: Author) -> Self {
        let found = Instant::now();
        Self { tracked, author, found, next_look: found, shared: None, archive_end: Some(0), findings_seen: 0 }
    }

    /// True is a proof. Unless this `is_last` time, the proof may come some time after the end.
    pub fn has_ended(&mut self, processes: &Processes, is_last: bool) -> bool {
        if processes.has_no_pid_of(&self.author) {
            return true;
        }
        let now = Instant::now();
        if now < self.next_look && !is_last {
            return false;
        }
        self.next_look = now + (now - self.found).min(LONGEST_BETWEEN_LOOKS);
        if self.tracked.open().is_ok_and(|file| is_locked(&file)) {
            return false;
        }
        // The run's processes are our descendants, so /proc shows them all.
        processes.look_for(&self.author) == Sighting::Absent
    }

    pub fn has_new_findings(&mut self) -> bool {
        let Some(shared) = &self.shared else { return false };
        let findings = shared.with(|ring| ring.control.findings.load(Ordering::Acquire));
        std::mem::replace(&mut self.findings_seen, findings) != findings
    }

    /// Stores and frees the sealed slots, and returns how many. After an error the ring is left to overwrite itself.
    pub fn drain(&mut self, packer: &mut Packer, copy: &mut [u8; CHUNK_BYTES]) -> io::Result<usize> {
        let Some(end) = self.archive_end.take() else { return Ok(0) };
        let (tracked, header) = (&self.tracked, self.tracked.header);
        let shared = match &self.shared {
            Some(shared) => shared,
            None => self.shared.insert(SharedRing::map(&tracked.open()?, &header)?),
        };
        let (end, stored) = shared.with(|ring| {
            if (0..ring.slots_used()).all(|slot| ring.state(slot).phase() != Phase::Sealed) {
                return Ok((end, 0));
            }
            let mut archive = Archive { file: tracked.open()?, header, end };
            archive.store_sealed(ring, packer, copy).map(|stored| (archive.end, stored))
        })?;
        self.archive_end = Some(end);
        Ok(stored)
    }
}

struct Archive {
    file: File,
    header: Header,
    /// From the archive's start.
    end: u64,
}

impl Archive {
    fn has_room_for(&self, more: u64) -> bool {
        let new_end = self.end + more;
        let is_step = new_end / GROWTH_STEP > self.end / GROWTH_STEP;
        let is_growing = || self.file.metadata().is_ok_and(|file| file.len() < self.header.archive_offset() + new_end);
        let is_short = |disk: rustix::fs::StatVfs| {
            disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < DISK_HEADROOM
        };
        let fills_disk = is_step && is_growing() && rustix::fs::fstatvfs(&self.file).is_ok_and(is_short);
        new_end <= self.header.archive_limit && !fills_disk
    }

    fn store_sealed(&mut self, ring: Ring, packer: &mut Packer, copy: &mut [u8; CHUNK_BYTES]) -> io::Result<usize> {
        let (start, mut stored) = (self.header.archive_offset(), 0);
        // Writing would make the file long again, and hide the cut.
        if self.file.metadata()?.len() < start {
            return Err(io::Error::other("it has been cut short"));
        }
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
            if !self.has_room_for(chunk.len() as u64) {
                self.file.set_len(start + self.end)?;
                self.end = 0;
            }
            self.file.write_all_at(chunk, start + self.end)?;
            ring.release(slot, state);
            self.end += chunk.len() as u64;
            stored += 1;
        }
        Ok(stored)
    }
}
