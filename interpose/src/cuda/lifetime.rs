//! The end of a context, and of the process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::event::CudaAction;

use super::memory::block::{Backing, Block};
use super::site::Hook;
use super::types::{Handle, STREAM_LEGACY, SUCCESS, Status};
use super::zones::history::Sweep;
use super::zones::plan::ServiceRequest;
use super::zones::{damage, service};
use super::{driver, fault, memory, state, sync};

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

fn last_sweep(context: Handle) {
    if EXITING.load(Relaxed)
        || state::with(|state| (!state.faulted).then_some(state.context(context)?.handle)).is_none()
    {
        return;
    }
    let waited =
        driver::aside(context, || driver::executes(STREAM_LEGACY).then(|| service::wait_a_while(STREAM_LEGACY)));
    if let Some(Err(status)) = waited {
        fault::notice(status);
    }
    service::settle(context, ServiceRequest::sweep(Sweep::All));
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

/// Runs a call that resets a device's primary context, or releases it and perhaps ends it that way.
pub fn end_primary(hook: Hook, device: i32, is_reset: bool, real: impl FnOnce() -> Status) -> Status {
    let Some(context) = state::is_used().then(|| driver::primary_context(device)).flatten() else { return real() };
    if is_reset {
        prepare_to_end(context);
    } else if sync::is_idle(context) {
        // Libraries retain and release the context all the time, so a release must not wait for kernels.
        service::settle(context, ServiceRequest::sweep(Sweep::Device));
    }
    let status = real();
    if status == SUCCESS && (is_reset || !driver::primary_context_is_active(device)) {
        forget(hook, context);
    }
    status
}

fn prepare_to_end(context: Handle) {
    last_sweep(context);
    // Pools and mappings outlive the context, and so would what is held of them.
    if !EXITING.load(Relaxed) && state::with(|state| state.context(context).map(drop)).is_some() {
        memory::quarantine::empty(context);
    }
}

fn forget(hook: Hook, handle: Handle) -> Option<()> {
    let site = hook.site(0);
    let (findings, ended) = state::with(|state| {
        let mut context = state.contexts.extract_if(.., |context| context.handle == handle).next();
        let findings = context.as_mut().map(|context| damage::collect(context, &mut state.table, true));
        state.unchecked.retain(|context| *context != handle);
        state.kernels.forget_handles();
        state.faulted &= EXITING.load(Relaxed);
        let mut keys = Vec::new();
        for block in state.table.iter_mut().filter(|block| block.context == handle) {
            (block.entry, block.context) = (None, 0);
            // What is left when the runtime shuts down stays, for the leak search.
            let survives = block.freed.is_none() && (block.outlives_context || EXITING.load(Relaxed));
            if !survives {
                keys.push((block.key(), block.freed.is_none()));
                block.freed.get_or_insert(site.stack);
            }
        }
        let ended = keys.into_iter().filter_map(|(key, was_live)| Some((state.table.release(key)?, was_live)));
        Some((findings.unwrap_or_default(), ended.collect::<Vec<(Block, bool)>>()))
    })?;
    damage::announce(findings);
    for (block, was_live) in ended.iter().filter(|(block, _)| block.backing != Backing::Spacer) {
        if *was_live {
            site.log(block.device, SUCCESS, CudaAction::Free { address: block.start() });
        }
        site.log(block.device, SUCCESS, CudaAction::Released { address: block.start() });
        memory::unclaim(block);
        if block.backing == Backing::Guarded {
            let _ = memory::guard::unmap(block);
        }
    }
    Some(())
}
