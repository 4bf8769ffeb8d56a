//! The points at which the program orders its work or waits for it. Checks that are due run just before.

use super::types::{Handle, SUCCESS, Status};
use super::zones::history::Sweep;
use super::zones::plan::ServiceRequest;
use super::zones::{CheckedStream, service};
use super::{driver, state};

/// Runs a call after which other streams may follow this one, or that ends it.
pub fn after_checks(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    CheckedStream::of(stream).and_then(|checked| service::run(checked, ServiceRequest::default()));
    real()
}

pub fn synchronize(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    wait_for_stream(stream, || confirm_idle(stream, real))
}

/// Runs a call that returns once the stream's earlier work is done.
pub fn wait_for_stream(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    let checked = CheckedStream::of(stream);
    checked.and_then(|checked| service::run(checked, ServiceRequest::sweep(Sweep::Device)));
    let status = real();
    checked.inspect(|checked| service::report_damage(checked.context));
    status
}

/// Runs a call that succeeds only if the stream has nothing left to do.
pub fn confirm_idle(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    let began = now();
    let status = real();
    if status == SUCCESS
        && let Some(checked) = CheckedStream::of(stream)
    {
        state::with(|state| {
            let timeline = &mut state.context(checked.context)?.timelines[checked.timeline];
            timeline.synced = timeline.synced.max(began?);
            Some(())
        });
        service::report_damage(checked.context);
    }
    status
}

/// Runs a call that waits for a whole context, or for the current one if `context` is null.
pub fn wait_for_context(context: Handle, real: impl FnOnce() -> Status) -> Status {
    // A green context is unknown here, and waits only for its own streams.
    let context = if context == 0 { driver::current_context().unwrap_or(0) } else { context };
    let status = after_everything(context, real);
    if status == SUCCESS {
        service::settle(context, ServiceRequest::sweep(Sweep::Device));
    }
    status
}

/// Runs a call after which damage may have been seen, in any context.
pub fn wait_for_event(real: impl FnOnce() -> Status) -> Status {
    let status = real();
    if status == SUCCESS {
        contexts().into_iter().for_each(service::report_damage);
    }
    status
}

/// Waits as the driver's own free does, by freeing something else. That is also legal exactly when a
/// free is, which `cuCtxSynchronize` is not while any thread captures a graph.
pub fn wait_like_a_free(context: Handle) -> Status {
    driver::within(context, || {
        after_everything(context, || driver::allocate(1).and_then(driver::free).err().unwrap_or(SUCCESS))
    })
}

fn after_everything(context: Handle, wait: impl FnOnce() -> Status) -> Status {
    let began = now();
    let status = wait();
    if status == SUCCESS {
        state::with(|state| {
            let context = state.context(context)?;
            context.synced = context.synced.max(began?);
            Some(())
        });
    }
    status
}

fn now() -> Option<u64> {
    state::with(|state| Some(state.tick()))
}

/// Whether all that was queued in a context is known to have ended.
pub fn is_idle(context: Handle) -> bool {
    state::with(|state| state.context(context)?.all_idle().then_some(())).is_some()
}

pub fn contexts() -> Vec<Handle> {
    state::with(|state| Some(state.contexts.iter().map(|context| context.handle).collect())).unwrap_or_default()
}
