//! Launches that reach the blocks of another context: by peer access, or because they are pinned or managed.
//!
//! Only a block's own context checks it. So that one fills the zones before the launch, notes the launch as a
//! guest, and checks once the program has seen it end.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::history::{Argument, Guest, IssuedLaunch};
use super::plan::ServiceRequest;
use super::service;
use crate::cuda::memory::quarantine::Evict;
use crate::cuda::state::{self, State};
use crate::cuda::types::Handle;

const MOST_GUESTS: usize = 1024;
/// The other context's device may be full of kernels that wait for this thread.
const PATIENCE: Duration = Duration::from_millis(100);

static HAS_HAD_GUESTS: AtomicBool = AtomicBool::new(false);

/// The contexts other than `own` whose blocks are among the arguments.
fn owners(state: &State, own: Handle, arguments: &[Argument]) -> Vec<Handle> {
    let blocks = arguments.iter().filter_map(|argument| state.table.get(argument.block));
    let mut owners: Vec<_> = blocks.map(|block| block.context).filter(|context| *context != own).collect();
    owners.sort_unstable();
    owners.dedup();
    owners
}

/// The other contexts that have zones to fill, and whether the launch is known to reach their blocks.
pub fn unarmed_contexts(state: &State, own: Handle, arguments: Option<&[Argument]>) -> Vec<(Handle, bool)> {
    let others = state.contexts.iter().filter(|context| context.handle != own && !context.unarmed.is_empty());
    let is_reached = |context| arguments.is_none_or(|arguments| owners(state, own, arguments).contains(&context));
    others.map(|context| (context.handle, is_reached(context.handle))).collect()
}

pub fn arm(contexts: Vec<(Handle, bool)>) {
    for (context, is_reached) in contexts {
        let request = ServiceRequest { evict: Evict::Nothing, ..ServiceRequest::default() };
        service::settle_within(context, request, Some(if is_reached { PATIENCE } else { Duration::ZERO }));
    }
}

pub fn launched(state: &mut State, own: Handle, launch: &IssuedLaunch) {
    if state.contexts.len() < 2 {
        return;
    }
    for owner in owners(state, own, launch.arguments.as_deref().unwrap_or_default()) {
        let Some(owner) = state.context(owner) else { continue };
        if owner.history.guests.len() == MOST_GUESTS {
            owner.history.guests.pop_front();
        }
        owner.history.guests.push_back(Guest { context: own, launch: launch.clone() });
        HAS_HAD_GUESTS.store(true, Relaxed);
    }
}

/// One context's guests that have ended.
struct Departures {
    owner: Handle,
    launches: Vec<u64>,
    arguments: Vec<Argument>,
}

fn departures(state: &State) -> Vec<Departures> {
    let has_ended = |guest: &&Guest| {
        let context = state.contexts.iter().find(|context| context.handle == guest.context);
        context.is_none_or(|context| context.has_passed(guest.launch.point()))
    };
    let mut all = Vec::new();
    for owner in &state.contexts {
        let ended: Vec<_> = owner.history.guests.iter().filter(has_ended).map(|guest| &guest.launch).collect();
        if !ended.is_empty() {
            let launches = ended.iter().map(|launch| launch.number).collect();
            let arguments = ended.iter().flat_map(|launch| launch.arguments.iter().flatten()).copied().collect();
            all.push(Departures { owner: owner.handle, launches, arguments });
        }
    }
    all
}

/// Checks the blocks of the guests that have ended, which are no suspects from then on.
pub fn check_ended() {
    if !HAS_HAD_GUESTS.load(Relaxed) {
        return;
    }
    for Departures { owner, launches, arguments } in state::with(|state| Some(departures(state))).unwrap_or_default() {
        let request = ServiceRequest { arguments: &arguments, evict: Evict::Nothing, ..ServiceRequest::default() };
        if service::settle_within(owner, request, Some(PATIENCE)) {
            state::with(|state| {
                state.context(owner)?.history.guests.retain(|guest| !launches.contains(&guest.launch.number));
                Some(())
            });
        }
    }
}

/// The context has ended, and its handle may soon mean another.
pub fn forget_context(state: &mut State, ended: Handle) {
    let guests = state.contexts.iter_mut().flat_map(|context| &mut context.history.guests);
    guests.filter(|guest| guest.context == ended).for_each(|guest| guest.context = 0);
}
