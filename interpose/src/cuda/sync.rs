//! The points at which the program orders its work or waits for it. Checks that are due run just before.

#![forbid(unsafe_code)]

use super::types::{Handle, SUCCESS, Status};
use super::zones::context::ContextState;
use super::zones::history::Sweep;
use super::zones::plan::ServiceRequest;
use super::zones::{CheckedStream, guests, service, setup};
use super::{driver, state, twins};

/// Runs a call after which other streams may follow this one, or that ends it.
pub fn after_checks(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    CheckedStream::of(stream).and_then(|checked| service::run(checked, ServiceRequest::default()));
    real()
}

pub fn destroy_stream(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    if let Some(checked) = CheckedStream::of(stream) {
        service::run(checked, ServiceRequest::default());
        state::with(|state| state.context(checked.context).map(|context| context.disown(checked.timeline)));
    }
    real()
}

/// Runs a call that queues a gate: a wait for an event, a value or a host function. Until the stream has passed
/// it, a call of ours that waits for the device might never return.
pub fn gate(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    if !driver::executes(stream) {
        return real();
    }
    let checked = CheckedStream::prepare(stream);
    let status = twins::gate::pass(real);
    state::with(|state| {
        let (now, checked) = (state.tick(), checked?);
        let context = state.context(checked.context)?;
        context.timelines[checked.timeline].last_gate = now;
        context.pending.note_delay(now);
        Some(())
    });
    status
}

/// Runs a call that puts a gate before all the streams of a context, which may be a green one.
pub fn gate_context(real: impl FnOnce() -> Status) -> Status {
    setup::current().inspect(|context| setup::prepare(*context));
    let status = twins::gate::pass(real);
    state::change(|state| {
        let now = state.tick();
        for context in &mut state.contexts {
            context.last_unplaced_work = now;
            context.pending.note_delay(now);
        }
    });
    status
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
    guests::check_ended();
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
        guests::check_ended();
    }
    status
}

/// Runs a call that waits for a whole context, or for the current one if `context` is null.
pub fn wait_for_context(context: Handle, real: impl FnOnce() -> Status) -> Status {
    // A green context is unknown here, and waits only for its own streams.
    let context = if context == 0 { driver::current_context().unwrap_or(0) } else { context };
    let status = after_everything(context, real);
    if status == SUCCESS {
        service::settle(context, ServiceRequest { may_wait: is_at_rest(), ..ServiceRequest::sweep(Sweep::Device) });
        guests::check_ended();
    }
    status
}

/// Runs a call after which damage may have been seen, in any context.
pub fn wait_for_event(real: impl FnOnce() -> Status) -> Status {
    let status = real();
    if status == SUCCESS {
        contexts().into_iter().for_each(service::report_damage);
        guests::check_ended();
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

/// Whether every launch and gate is known to have ended, so that waiting for the device takes no time.
pub fn is_at_rest() -> bool {
    state::with(|state| Some(state.contexts.iter().all(ContextState::is_at_rest))) == Some(true)
}

pub fn contexts() -> Vec<Handle> {
    state::with(|state| Some(state.contexts.iter().map(|context| context.handle).collect())).unwrap_or_default()
}
