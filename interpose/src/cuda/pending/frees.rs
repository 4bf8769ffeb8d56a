//! Holds a free of a device block against the work that is queued for it.

use std::sync::atomic::Ordering::Relaxed;

use super::copies::FREES_PLAIN_BLOCKS_ON_STREAMS;
use super::{Doubt, QueuedAccess};
use crate::cuda::memory::block::{Block, Point};
use crate::cuda::profiler;
use crate::cuda::site::{Site, caveat, is_default_stream};
use crate::cuda::state::{self, State};
use crate::cuda::types::Handle;
use crate::cuda::zones::context::ContextState;
use crate::cuda::zones::{CheckedStream, damage};

const MOST_DOUBTS: usize = 1024;

/// The accesses to the block that are proven to be unfinished, each with its context.
fn take_unfinished(state: &mut State, block: &Block) -> Vec<(Handle, QueuedAccess)> {
    let mut unfinished = Vec::new();
    for context in &mut state.contexts {
        let accesses = context.pending.take_accesses(block.base..block.allocation_end(), &context.checker);
        let proven = accesses.into_iter().filter(|queued| !queued.proof.is_reached(&context.checker));
        unfinished.extend(proven.map(|queued| (context.handle, queued)));
    }
    unfinished
}

/// For a free that is on no stream. The driver waits for the device, unless the block is a pool's.
pub fn check_at_once(site: Site, block: &Block) {
    let overtaken = state::with(|state| {
        let (_, first) = *take_unfinished(state, block).first().filter(|_| block.outlives_context)?;
        state.table.get_mut(block.key())?.reported.excused = true;
        Some(first)
    });
    damage::announce(Vec::from_iter(overtaken.map(|queued| queued.finding(block.object(), site.stack))));
}

/// For a free on a stream. Returns whether another stream may still use the block when this one frees it.
pub fn check_on_stream(site: Site, block: &Block, stream: CheckedStream) -> bool {
    if !block.outlives_context {
        FREES_PLAIN_BLOCKS_ON_STREAMS.store(true, Relaxed);
    }
    let looked = state::with(|state| {
        let unfinished = take_unfinished(state, block).into_iter().filter(|(context, _)| *context == stream.context);
        let elsewhere = unfinished.map(|(_, queued)| queued).filter(|queued| queued.timeline != stream.timeline);
        let context = state.context(stream.context)?;
        let is_doubtful = |user: &Point| block.context == stream.context && !context.follows(stream.timeline, *user);
        let user = block.users.into_iter().find(is_doubtful);
        let is_unawaited = user.is_some_and(|user| is_unawaited_launch(context, stream, user));
        Some((elsewhere.collect::<Vec<_>>(), user.is_some(), is_unawaited))
    });
    let Some((accesses, has_user, is_unawaited)) = looked else { return false };
    for queued in likeliest(&accesses) {
        call_witness(site, block, stream, queued);
    }
    if is_unawaited {
        caveat(
            "A block was freed on a stream that had not waited for a launch on another, which was given the block. \
             Only that kernel's stores into its first 4 KiB would show as a finding.",
        );
    }
    has_user
}

/// Whether the user is a launch that nothing in sight makes the stream wait for.
fn is_unawaited_launch(context: &ContextState, stream: CheckedStream, user: Point) -> bool {
    let own = &context.timelines[stream.timeline];
    let may_wait = own.last_gate.max(own.last_launch).max(context.last_unplaced_work) > user.clock;
    if may_wait || is_default_stream(stream.handle) {
        return false;
    }
    let launch = context.history.launches().rev().take_while(|launch| launch.clock >= user.clock).last();
    launch.is_some_and(|launch| launch.clock == user.clock && !launch.is_on_default_stream)
}

/// The first access, which is the one to name, and each stream's last, which is the likeliest to be overtaken.
fn likeliest(accesses: &[QueuedAccess]) -> Vec<QueuedAccess> {
    let mut chosen = Vec::from_iter(accesses.first().copied());
    let mut timelines = Vec::new();
    for queued in accesses.iter().rev() {
        if !timelines.contains(&queued.timeline) && queued.proof != chosen[0].proof {
            chosen.push(*queued);
        }
        timelines.push(queued.timeline);
        timelines.dedup();
    }
    chosen
}

fn call_witness(site: Site, block: &Block, stream: CheckedStream, queued: QueuedAccess) -> Option<()> {
    let called = state::with(|state| {
        let ContextState { pending, checker, .. } = state.context(stream.context)?;
        if profiler::is_active() || !checker.has_kernels() || pending.doubts.len() >= MOST_DOUBTS {
            return None;
        }
        let witness = pending.marks.next(checker)?;
        pending.doubts.push(Doubt { witness, queued, block: block.key(), free: site.stack });
        Some((witness, checker.clone()))
    });
    let Some((witness, checker)) = called else {
        caveat("Some frees on a stream were not checked against the copies queued on another, as under a profiler.");
        return None;
    };
    stream.within(|| witness.queue_as_witness(queued.proof, &checker, stream.handle)).ok()
}
