//! Sets a context up for checking, before its first allocation, launch or gate.
//!
//! Loading a module waits for every stream, which is harmless only because none has been given a kernel or a
//! gate yet.

#![forbid(unsafe_code)]

use super::checker::{DEVICE_BYTES, DeviceChecker};
use super::context::ContextState;
use super::protocol::FRONT_BYTES;
use crate::cuda::memory::block::{Backing, Block, Layout};
use crate::cuda::site::caveat;
use crate::cuda::types::{Handle, STREAM_LEGACY, Status};
use crate::cuda::{driver, lifetime, profiler, state, symbol};
use crate::sys::lock::Lock;

fn is_known(context: Handle) -> bool {
    state::with(|state| Some(state.context(context).is_some() || state.unchecked.contains(&context))).unwrap_or(true)
}

/// The context that owns what this thread allocates.
pub fn current() -> Option<Handle> {
    let current = driver::current_context().ok().filter(|context| *context != 0)?;
    if is_known(current) {
        return Some(current);
    }
    // A green context stands for the primary one. Only a stream tells, and not during a capture.
    if !driver::executes(STREAM_LEGACY) {
        return None;
    }
    Some(driver::context_of(STREAM_LEGACY).unwrap_or(current))
}

pub fn prepare(handle: Handle) {
    static TURN: Lock<()> = Lock::new(());
    if is_known(handle) {
        return;
    }
    let Some(_turn) = TURN.lock().filter(|_| !is_known(handle)) else { return };
    let created = driver::aside(handle, || {
        let checker = DeviceChecker::create(!profiler::is_injected())?;
        Ok::<_, Status>((driver::current_device().unwrap_or(0) as u16, checker, driver::allocate(FRONT_BYTES).ok()))
    });
    symbol::locate_driver();
    let Ok((device, checker, small_spacer)) = created else {
        state::change(|state| state.unchecked.push(handle));
        return caveat(
            "Kernels were not checked in a context where cutrace could not get a stream and 4 MiB of memory.",
        );
    };
    if !checker.has_kernels() {
        if !profiler::is_injected() {
            caveat("The driver could not compile cutrace's PTX, so zones were checked by copies, which is slower.");
        }
        profiler::expect_copies();
    }
    // The driver puts the program's first small and first large block right after these.
    let spacers = [Some((checker.table, DEVICE_BYTES)), small_spacer.map(|base| (base, FRONT_BYTES))];
    state::change(|state| {
        let mut context = ContextState::new(handle, device, checker);
        for (base, size) in spacers.into_iter().flatten() {
            let layout = Layout { front: Some(size - FRONT_BYTES), ..Layout::bare(size) };
            let (backing, generation) = (Backing::Spacer, state.tick());
            let mut spacer = Block { base, layout, backing, generation, context: handle, device, ..Block::default() };
            context.admit(&mut spacer);
            state.table.insert(spacer);
        }
        state.contexts.push(context);
    });
    lifetime::sweep_at_exit();
}
