//! Creates the trace file and decides its size.

#![forbid(unsafe_code)]

use cutrace_format::EXTENSION;
use cutrace_format::chunk::CHUNK_BYTES;
use cutrace_format::header::{Header, MAX_SLOTS};

use super::file::{TraceFile, mappable_bytes, set_length};
use crate::arch::PAGE;
use crate::env::{config, identity};
use crate::sys::file::{self, File};
use crate::sys::{self, Errno};

/// A drained ring only has to absorb the collector's pauses, and give each thread a slot.
const LARGEST_DRAINED_RING: u64 = 256 << 20;
/// The room for records, beside `--max-size`, is half of that within these bounds.
const RECORD_BYTES: (u64, u64) = (4 << 20, 1 << 30);
/// One slot for each kind of chunk.
const FEWEST_SLOTS: u32 = 3;

fn slots_in(bytes: u64) -> u32 {
    (bytes / CHUNK_BYTES as u64).min(u64::from(MAX_SLOTS)) as u32
}

/// Lays out a file for this `--max-size` that is no longer than `longest`.
fn layout(max_size: u64, is_collected: bool, longest: u64) -> Option<Header> {
    let ring = if is_collected { (max_size / 4).clamp(2 * CHUNK_BYTES as u64, LARGEST_DRAINED_RING) } else { max_size };
    let wanted = slots_in(ring + (max_size / 2).clamp(RECORD_BYTES.0, RECORD_BYTES.1));
    let before_slots = Header { slots: wanted, ..Header::default() }.slot_offset(0);
    let slots = wanted.min(slots_in(longest.saturating_sub(before_slots)));
    let event_slots = if slots < wanted { slots_in(ring).min(slots / 2) } else { slots_in(ring) };
    (slots >= FEWEST_SLOTS).then_some(Header {
        slots,
        event_slots,
        archive_limit: max_size - ring,
        ..Header::default()
    })
}

fn make_folders_for(path: &[u8]) {
    let ends = (1..path.len()).filter(|index| path[*index] == b'/');
    // Whatever goes wrong here shows when the file is created.
    ends.for_each(|end| _ = file::make_folder(&path[..end]));
}

pub fn create(folder: &[u8], trace_id: u64, is_draft: bool) -> sys::Result<TraceFile> {
    let pid = sys::process_id().ok_or(Errno(libc::EPERM))?;
    let collector = config::collector();
    let longest = sys::limit(libc::RLIMIT_FSIZE).map_or(u64::MAX, |limit| limit as u64).min(mappable_bytes());
    let layout = layout(config::options().max_size, collector != 0, longest).ok_or(Errno(libc::EFBIG))?;
    let header = Header { trace_id, pid, collector, ..layout };

    let (program, host) = (&config::get().program, identity::file_name_part(&sys::host_name()));
    let path = file::join(folder, format!("{program}.{host}.{pid}.{trace_id:016x}.{EXTENSION}").as_bytes());
    if is_draft {
        return TraceFile::draft(header, path);
    }
    with_new_file(&path, &header, |file| TraceFile::map(file, header, path.clone()))
}

/// Makes the file at its full length. It is removed again if `map` fails.
pub fn with_new_file<T>(path: &[u8], header: &Header, map: impl FnOnce(&File) -> sys::Result<T>) -> sys::Result<T> {
    // O_EXCL also refuses a symbolic link that was planted under this name.
    let open = || File::open(path, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL);
    let file = open().or_else(|_| {
        make_folders_for(path);
        open()
    })?;
    // This only spares readers a look into /proc. Not every file system has locks, or keeps them after the close.
    let _ = file.lock_shared();
    let mapped = set_length(&file, header.slot_offset(header.slots).max(PAGE as u64)).and_then(|_| map(&file));
    mapped.inspect_err(|_| _ = file::remove(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ring_and_the_archive_share_max_size() {
        let bare = layout(64 << 20, false, u64::MAX).unwrap();
        let collected = layout(64 << 20, true, u64::MAX).unwrap();
        assert_eq!((bare.event_slots, bare.archive_limit), (1024, 0));
        assert_eq!((collected.event_slots, collected.archive_limit), (256, 48 << 20));
    }

    #[test]
    fn a_file_size_limit_is_never_passed() {
        let limited = layout(256 << 20, false, 1 << 20).unwrap();
        assert!(limited.slot_offset(limited.slots) <= 1 << 20 && limited.event_slots > 0);
        assert_eq!(layout(256 << 20, false, 100 << 10), None);
    }
}
