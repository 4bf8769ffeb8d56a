//! The end of a context, and of the process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::event::CudaAction;

use super::memory::block::{Backing, Block};
use super::site::{Hook, caveat};
use super::state::{self, State};
use super::types::{Handle, Out, STREAM_LEGACY, SUCCESS, Status};
use super::zones::context::Timeline;
use super::zones::history::Sweep;
use super::zones::plan::ServiceRequest;
use super::zones::{damage, guests, service};
use super::{driver, dump, fault, memory, sync, twins};

static EXITING: AtomicBool = AtomicBool::new(false);

/// Exit handlers run newest first, so one that is registered after the driver started runs before it stops.
pub fn sweep_at_exit() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn at_exit() {
        sync::contexts().into_iter().for_each(last_sweep);
        EXITING.store(true, Relaxed);
    }
    if !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

fn is_checked(context: Handle) -> bool {
    !EXITING.load(Relaxed) && state::with(|state| state.context(context).map(drop)).is_some()
}

fn last_sweep(context: Handle) {
    if !is_checked(context) || state::with(|state| Some(state.faulted)) != Some(false) {
        return;
    }
    let wait = || match driver::executes(STREAM_LEGACY) {
        true => service::wait_a_while(STREAM_LEGACY, service::PATIENCE),
        false => Ok(()),
    };
    if let Err(status) = driver::aside(context, wait) {
        fault::notice(status);
    }
    service::settle(context, ServiceRequest::sweep(Sweep::All));
    dump::notice_any();
}

/// Runs a call that destroys a context.
pub fn destroy(hook: Hook, context: Handle, real: impl FnOnce() -> Status) -> Status {
    prepare_to_end(context);
    let status = real();
    if status == SUCCESS {
        forget(hook, context);
    }
    status
}

/// Notes a call that takes one more reference to the context in `out`.
pub fn attached(out: Out, status: Status) -> Status {
    if let Some(out) = out.filter(|_| status == SUCCESS) {
        state::change(|state| state.attachments.push(out.get()));
    }
    status
}

/// Runs a call that drops a reference to a context, which ends with its last one.
pub fn detach(hook: Hook, context: Handle, real: impl FnOnce() -> Status) -> Status {
    let attachment = |state: &mut State| state.attachments.iter().position(|attached| *attached == context);
    if state::with(attachment).is_some() {
        let status = real();
        if status == SUCCESS {
            state::with(|state| attachment(state).map(|index| state.attachments.swap_remove(index)));
        }
        return status;
    }
    match primary_contexts().into_iter().find(|(_, primary)| *primary == context) {
        Some((device, _)) => release_primary(hook, device, real),
        None => destroy(hook, context, real),
    }
}

pub fn reset_primary(hook: Hook, device: i32, real: impl FnOnce() -> Status) -> Status {
    match primary_context(device) {
        Some(context) => destroy(hook, context, real),
        None => real(),
    }
}

pub fn release_primary(hook: Hook, device: i32, real: impl FnOnce() -> Status) -> Status {
    let Some(context) = primary_context(device) else { return real() };
    // Libraries retain and release the context all the time, so a release must not wait for kernels.
    if sync::is_at_rest() {
        service::settle(context, ServiceRequest::sweep(Sweep::Device));
    }
    let was_busy = is_checked(context) && state::with(|state| Some(has_unchecked_launch(state, context))) == Some(true);
    let status = release(hook, &[(device, context)], real);
    if was_busy && !is_checked(context) {
        caveat("A context was released before its last launches had been waited for, so those were not checked.");
    }
    status
}

fn has_unchecked_launch(state: &mut State, context: Handle) -> bool {
    let is_unchecked = |timeline: &Timeline| timeline.last_launch > timeline.served;
    !state.faulted && state.context(context).is_some_and(|context| context.timelines.iter().any(is_unchecked))
}

/// A green context holds a reference to its device's primary one.
pub fn destroy_green(hook: Hook, real: impl FnOnce() -> Status) -> Status {
    let primaries = primary_contexts();
    for (_, context) in primaries.iter().filter(|(_, context)| is_checked(*context)) {
        service::settle(*context, ServiceRequest::sweep(Sweep::All));
    }
    release(hook, &primaries, real)
}

fn primary_context(device: i32) -> Option<Handle> {
    if state::is_used() { driver::primary_context(device) } else { None }
}

/// Each device that has an active primary context, with that context.
fn primary_contexts() -> Vec<(i32, Handle)> {
    let devices = 0..driver::device_count().unwrap_or(0);
    devices.filter_map(|device| Some((device, primary_context(device)?))).collect()
}

/// Runs a call that may drop the last reference to one of these primary contexts.
fn release(hook: Hook, primaries: &[(i32, Handle)], real: impl FnOnce() -> Status) -> Status {
    let status = real();
    for (device, context) in primaries {
        if status == SUCCESS && !driver::primary_context_is_active(*device) {
            forget(hook, *context);
        }
    }
    status
}

fn prepare_to_end(context: Handle) {
    last_sweep(context);
    if is_checked(context) {
        // Pools and mappings outlive the context, and so would what is held of them.
        memory::quarantine::empty(context);
        state::change(|state| {
            let own = state.table.iter().filter(|block| block.context == context);
            own.filter_map(|block| block.pages.as_ref()).for_each(|pages| pages.give_up());
        });
    }
}

fn forget(hook: Hook, handle: Handle) -> Option<()> {
    let site = hook.site(0);
    let (findings, ended) = state::with(|state| {
        let mut context = state.contexts.extract_if(.., |context| context.handle == handle).next();
        let findings = context.as_mut().map(|context| damage::collect(context, &mut state.table, true));
        state.unchecked.retain(|context| *context != handle);
        state.attachments.retain(|context| *context != handle);
        state.registered.forget_context(handle);
        guests::forget_context(state, handle);
        state.kernels.forget_handles();
        state.faulted &= EXITING.load(Relaxed);
        let mut keys = Vec::new();
        for block in state.table.iter_mut().filter(|block| block.context == handle) {
            (block.entry, block.context, block.users) = (None, 0, Default::default());
            // What is left when the runtime shuts down stays, for the leak search.
            let survives = block.freed.is_none() && (block.outlives_context || EXITING.load(Relaxed));
            if !survives && !block.is_unmapped {
                keys.push((block.key(), block.freed.is_none()));
                block.freed.get_or_insert(site.stack);
            }
        }
        let ended = keys.into_iter().filter_map(|(key, was_live)| Some((state.table.release(key)?, was_live)));
        Some((findings.unwrap_or_default(), ended.collect::<Vec<(Block, bool)>>()))
    })?;
    damage::announce(findings);
    twins::forget_context(handle);
    dump::forget();
    guests::check_ended();
    for (block, was_live) in ended.iter().filter(|(block, _)| block.backing != Backing::Spacer) {
        if *was_live {
            site.log(block.device, SUCCESS, CudaAction::Free { address: block.start() });
        }
        site.log(block.device, SUCCESS, CudaAction::Released { address: block.start() });
        memory::unclaim_ended(block);
        if block.backing == Backing::Guarded {
            let _ = memory::guard::destroy(block);
        }
    }
    Some(())
}
