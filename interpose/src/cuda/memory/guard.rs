//! `--guard`: device blocks that end at an unmapped page.
//!
//! ```text
//! | moat | spare ... front zone | block | tail | moat |
//!        ^ the mapping, of whole granules      ^
//! ```

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::block::{Block, Key, Layout, SMALL_GRANULE};
use crate::cuda::types::*;
use crate::cuda::zones::protocol::FRONT_BYTES;
use crate::cuda::{driver, state};
use crate::sys::lock::Lock;

/// What the driver gives, and textures need. The bytes that this leaves before the unmapped page are a zone.
const ALIGNMENT: u64 = SMALL_GRANULE;
/// The unmapped addresses on each side of a block.
const MOAT: u64 = 2 << 20;
/// Each block takes at least 2 MiB, so small ones could use up the device.
const MOST_WASTE: u64 = 8 << 30;
/// How many freed blocks keep their addresses, so that a late access faults.
const KEPT_RESERVATIONS: usize = 4096;

static WASTE: AtomicU64 = AtomicU64::new(0);

/// Maps a block on a device, and returns the start of its reserved addresses.
pub fn map(device: i32, size: u64) -> Option<(u64, Layout)> {
    let location = Location { kind: LOCATION_DEVICE, id: device };
    // Network libraries register `cudaMalloc` blocks, which a mapping allows only if asked to.
    let rdma_capable = u8::from(driver::device_attribute(DEVICE_RDMA_WITH_MAPPINGS, device) == Ok(1));
    let properties = AllocationProperties { kind: ALLOCATION_PINNED, location, rdma_capable, ..Default::default() };
    let granule = driver::granularity(&properties, 0).ok().filter(|granule| MOAT.is_multiple_of(*granule))?;
    let rounded = size.next_multiple_of(ALIGNMENT);
    let mapped = (FRONT_BYTES + rounded).next_multiple_of(granule);
    if WASTE.load(Relaxed) + mapped - size > MOST_WASTE {
        return None;
    }
    let padded = MOAT + mapped + MOAT;
    let base = driver::reserve(padded, granule, 0, 0).ok()?;
    if map_memory(base + MOAT, mapped, &properties).is_err() {
        let _ = (driver::unmap(base + MOAT, mapped), driver::unreserve(base, padded));
        return None;
    }
    WASTE.fetch_add(mapped - size, Relaxed);
    let lead = MOAT + mapped - rounded;
    Some((base, Layout { padded, lead, tail: rounded - size, front: Some(lead - FRONT_BYTES) }))
}

fn map_memory(start: u64, size: u64, properties: &AllocationProperties) -> Result<(), Status> {
    let memory = driver::create_memory(size, properties, 0)?;
    // The mapping keeps the memory alive.
    driver::map(start, size, 0, memory, 0).and(driver::release_memory(memory))?;
    let allow = |id| {
        let access = AccessDescription { location: Location { id, ..properties.location }, flags: ACCESS_READ_WRITE };
        driver::set_access(start, size, &access)
    };
    let device = properties.location.id;
    allow(device)?;
    // Enabling peer access later would not cover a mapping.
    for peer in 0..driver::device_count().unwrap_or(0) {
        if peer != device && driver::can_access_peer(peer, device) == Ok(1) {
            let _ = allow(peer);
        }
    }
    Ok(())
}

pub fn mapped_bytes(block: &Block) -> u64 {
    block.layout.padded - 2 * MOAT
}

fn unmap(block: &Block) -> Result<(), Status> {
    driver::unmap(block.base + MOAT, mapped_bytes(block))?;
    WASTE.fetch_sub(mapped_bytes(block) - block.size, Relaxed);
    Ok(())
}

/// Gives back all of a block that has left the table.
pub fn destroy(block: &Block) -> Result<(), Status> {
    unmap(block)?;
    driver::unreserve(block.base, block.layout.padded)
}

/// Gives back the memory of a freed block. It stays in the table until many more have been freed.
pub fn unmap_and_keep(block: &Block) -> Result<(), Status> {
    static KEPT: Lock<VecDeque<Key>> = Lock::new(VecDeque::new());
    unmap(block)?;
    let oldest = KEPT.lock().and_then(|mut kept| {
        kept.push_back(block.key());
        if kept.len() > KEPT_RESERVATIONS { kept.pop_front() } else { None }
    });
    match oldest.and_then(|key| state::with(|state| state.table.release(key))) {
        Some(oldest) => driver::unreserve(oldest.base, oldest.layout.padded),
        None => Ok(()),
    }
}
