//! Calls that describe or name a block. The driver's account must be the one that the program asked for.

#![forbid(unsafe_code)]

use super::block::{Backing, Block};
use super::quarantine;
use crate::cuda::site::caveat;
use crate::cuda::types::*;
use crate::cuda::zones::setup;
use crate::cuda::{driver, state, sync};

/// An address that the driver knows nothing about.
const NOWHERE: u64 = 8;

/// What the driver would have said of a block that it had allocated as the program asked.
#[derive(Clone, Copy)]
pub struct BlockFacts {
    start: u64,
    size: u64,
    /// Only for a guarded block, since a mapping belongs to no context.
    context: Option<Handle>,
    has_synchronous_copies: bool,
}

/// The value of a pointer attribute.
pub enum Answer {
    Word(u64),
    Yes,
}

impl BlockFacts {
    /// `None` where the driver's own answer stands.
    pub fn answer(&self, attribute: u32) -> Option<Answer> {
        match attribute {
            POINTER_RANGE_START => Some(Answer::Word(self.start)),
            POINTER_RANGE_SIZE => Some(Answer::Word(self.size)),
            POINTER_CONTEXT => self.context.map(Answer::Word),
            POINTER_SYNCHRONOUS_COPIES if self.has_synchronous_copies => Some(Answer::Yes),
            _ => None,
        }
    }
}

/// Runs a query about an address. If it succeeds for a block, `correct` gets to amend the answer.
pub fn describe(address: u64, real: impl FnOnce(u64) -> Status, correct: impl FnOnce(BlockFacts)) -> Status {
    let found = state::with(|state| {
        let block = state.table.holding(address)?;
        // A block in quarantine is gone for the program, unless its free is still on a stream.
        let is_gone = block.backing == Backing::Spacer || (block.freed.is_some() && block.since.timeline.is_none());
        let context = Some(block.context).filter(|_| block.backing == Backing::Guarded && !block.outlives_context);
        let Block { size, has_synchronous_copies, .. } = *block;
        Some((BlockFacts { start: block.start(), size, context, has_synchronous_copies }, is_gone))
    });
    let Some((facts, is_gone)) = found else { return real(address) };
    if is_gone || address.wrapping_sub(facts.start) >= facts.size {
        return real(NOWHERE);
    }
    let status = real(address);
    if status == SUCCESS {
        correct(facts);
    }
    status
}

pub fn address_range(start: Out, size: Out, address: u64, real: impl FnOnce(u64) -> Status) -> Status {
    describe(address, real, |facts| {
        start.inspect(|start| start.set(facts.start));
        size.inspect(|size| size.set(facts.size));
    })
}

fn is_guarded(address: u64) -> bool {
    change(address, |block| block.backing == Backing::Guarded) == Some(true)
}

/// Runs a call that sets a pointer attribute. Only a whole context can make a mapping's copies synchronous.
pub fn set_attribute(attribute: u32, is_on: bool, address: u64, status: Status) -> Status {
    if status != NOT_SUPPORTED || attribute != POINTER_SYNCHRONOUS_COPIES || !is_guarded(address) {
        return status;
    }
    let turn_on = || driver::set_context_flags(driver::context_flags()? | CONTEXT_SYNCHRONOUS_COPIES);
    if is_on && change(address, |block| block.context).is_none_or(|context| driver::within(context, turn_on).is_err()) {
        return status;
    }
    change(address, |block| block.has_synchronous_copies = is_on);
    SUCCESS
}

/// Runs the call with which libraries tell a mapping from a `cudaMalloc` block.
pub fn on_mapping(address: u64, real: impl FnOnce(u64) -> Status) -> Status {
    real(if is_guarded(address) { NOWHERE } else { address })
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
    sync::contexts().into_iter().for_each(quarantine::empty_if_at_rest);
    real()
}

/// Runs a call that tells the free memory. What is in quarantine is there for the asking.
pub fn free_memory(free: Out, real: impl FnOnce() -> Status) -> Status {
    let Some(context) = setup::current() else { return real() };
    // Otherwise the first allocation would seem to take cutrace's own memory for good.
    setup::prepare(context);
    quarantine::empty_if_at_rest(context);
    let status = real();
    if let Some(free) = free.filter(|_| status == SUCCESS) {
        free.set(free.get() + quarantine::held_bytes(context));
    }
    status
}
