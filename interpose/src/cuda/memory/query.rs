//! Calls that describe or name a block. The driver's account must be the one that the program asked for.

use super::block::{Backing, Block};
use super::quarantine;
use crate::cuda::site::caveat;
use crate::cuda::types::*;
use crate::cuda::zones::setup;
use crate::cuda::{state, sync};

/// An address that the driver knows nothing about.
const NOWHERE: u64 = 8;

/// Runs a query about an address, and has `correct` put the block's start and size into the answer.
fn describe(address: u64, real: impl FnOnce(u64) -> Status, correct: impl FnOnce(u64, u64)) -> Status {
    let found = state::with(|state| {
        let block = state.table.holding(address)?;
        // A block in quarantine is gone for the program, unless its free is still on a stream.
        let is_gone = block.backing == Backing::Spacer || (block.freed.is_some() && block.since.timeline.is_none());
        Some((block.bounds(), is_gone))
    });
    let Some((bounds, is_gone)) = found else { return real(address) };
    if is_gone || address.wrapping_sub(bounds.start) >= bounds.size {
        return real(NOWHERE);
    }
    let status = real(address);
    if status == SUCCESS {
        correct(bounds.start, bounds.size);
    }
    status
}

fn set(out: Out, value: u64) {
    out.inspect(|out| out.set(value));
}

pub fn address_range(start: Out, size: Out, address: u64, real: impl FnOnce(u64) -> Status) -> Status {
    describe(address, real, |block_start, block_size| {
        set(start, block_start);
        set(size, block_size);
    })
}

/// `answers` pairs each attribute with the place for its value, which is a word for those that are corrected.
pub fn attributes(
    answers: impl Iterator<Item = (u32, *mut u64)>,
    address: u64,
    real: impl FnOnce(u64) -> Status,
) -> Status {
    describe(address, real, |start, size| {
        for (attribute, place) in answers.filter(|(_, place)| !place.is_null()) {
            let value = match attribute {
                POINTER_RANGE_START => start,
                POINTER_RANGE_SIZE => size,
                _ => continue,
            };
            // SAFETY: the driver has just written a word there.
            unsafe { place.write_unaligned(value) };
        }
    })
}

fn change<T>(address: u64, work: impl FnOnce(&mut Block) -> T) -> Option<T> {
    state::with(|state| state.table.holding_mut(address).map(work))
}

/// Runs a call that lets another process open the block, which then lives as long as that one likes.
pub fn export(address: u64, real: impl FnOnce() -> Status) -> Status {
    let status = real();
    let backing = change(address, |block| {
        block.exported |= status == SUCCESS;
        block.backing
    });
    if status != SUCCESS && backing == Some(Backing::Guarded) {
        caveat(
            "The driver refused to share a guarded block with another process; use --guard-from instead of --guard.",
        );
    }
    status
}

/// Runs a call that takes a whole managed block, with a length of 0 or of all of it.
pub fn on_whole_block(address: u64, length: u64, real: impl FnOnce(u64, u64) -> Status) -> Status {
    let is_whole = |block: &Block| block.start() == address && [0, block.size].contains(&length);
    match change(address, |block| is_whole(block).then_some(block.base)).flatten() {
        Some(base) => real(base, 0),
        None => real(address, length),
    }
}

/// Runs a call that measures or trims the pools.
pub fn on_pools(real: impl FnOnce() -> Status) -> Status {
    sync::contexts().into_iter().for_each(quarantine::empty_if_idle);
    real()
}

/// Runs a call that tells the free memory. What is in quarantine is there for the asking.
pub fn free_memory(free: Out, real: impl FnOnce() -> Status) -> Status {
    let Some(context) = setup::current() else { return real() };
    // Otherwise the first allocation would seem to take cutrace's own memory for good.
    setup::prepare(context);
    quarantine::empty_if_idle(context);
    let status = real();
    if let Some(free) = free.filter(|_| status == SUCCESS) {
        free.set(free.get() + quarantine::held_bytes(context));
    }
    status
}
