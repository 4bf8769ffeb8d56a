//! `--guard`: device blocks that end at an unmapped page.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::block::{Block, Layout};
use crate::cuda::driver;
use crate::cuda::types::*;
use crate::cuda::zones::protocol::FRONT_BYTES;
use crate::sys::lock::Lock;

/// What `cudaMalloc` promises. The bytes that this leaves before the unmapped page are a zone.
const ALIGNMENT: u64 = 256;
/// The unmapped addresses on each side of a block.
const MOAT: u64 = 2 << 20;
/// Each block takes at least 2 MiB, so small ones could use up the device.
const MOST_WASTE: u64 = 8 << 30;
/// How many freed blocks keep their addresses, so that a late access faults.
const KEPT_RESERVATIONS: usize = 4096;

static WASTE: AtomicU64 = AtomicU64::new(0);

/// Maps a block on a device, and returns the mapping's start.
pub fn map(device: i32, size: u64) -> Option<(u64, Layout)> {
    let location = Location { kind: LOCATION_DEVICE, id: device };
    let properties = AllocationProperties { kind: ALLOCATION_PINNED, location, ..AllocationProperties::default() };
    let granule = driver::granularity(&properties, 0).ok().filter(|granule| MOAT.is_multiple_of(*granule))?;
    let (rounded, padded) = (size.next_multiple_of(ALIGNMENT), size.next_multiple_of(granule));
    if WASTE.load(Relaxed) + padded - size > MOST_WASTE {
        return None;
    }
    let base = driver::reserve(padded + 2 * MOAT, granule, 0, 0).ok()? + MOAT;
    let mapped = driver::create_memory(padded, &properties, 0).and_then(|memory| {
        // The mapping keeps the memory alive.
        driver::map(base, padded, 0, memory, 0).and(driver::release_memory(memory))
    });
    let allow = |id| {
        let access = AccessDescription { location: Location { id, ..location }, flags: ACCESS_READ_WRITE };
        driver::set_access(base, padded, &access)
    };
    if mapped.and_then(|()| allow(device)).is_err() {
        let _ = (driver::unmap(base, padded), driver::unreserve(base - MOAT, padded + 2 * MOAT));
        return None;
    }
    // Enabling peer access later would not cover a mapping.
    for peer in (0..driver::device_count().unwrap_or(0)).filter(|peer| *peer != device) {
        if driver::can_access_peer(peer, device) == Ok(1) {
            let _ = allow(peer);
        }
    }
    WASTE.fetch_add(padded - size, Relaxed);
    let lead = padded - rounded;
    Some((base, Layout { padded, lead, tail: rounded - size, front: lead.checked_sub(FRONT_BYTES) }))
}

pub fn unmap(block: &Block) -> Result<(), Status> {
    static KEPT: Lock<VecDeque<(u64, u64)>> = Lock::new(VecDeque::new());
    driver::unmap(block.base, block.layout.padded)?;
    WASTE.fetch_sub(block.layout.padded - block.size, Relaxed);
    let oldest = KEPT.lock().and_then(|mut kept| {
        kept.push_back((block.base - MOAT, block.layout.padded + 2 * MOAT));
        (kept.len() > KEPT_RESERVATIONS).then(|| kept.pop_front())?
    });
    oldest.map_or(Ok(()), |(start, size)| driver::unreserve(start, size))
}
