//! Sets a context up for checking, before its first allocation or launch.
//!
//! Loading a module can wait for running kernels, which is harmless only because none has been launched yet.

use super::checker::{DEVICE_BYTES, DeviceChecker};
use super::context::ContextState;
use super::protocol::FRONT_BYTES;
use crate::cuda::memory::block::{Backing, Block, Layout};
use crate::cuda::site::caveat;
use crate::cuda::types::{Handle, STREAM_LEGACY, Status};
use crate::cuda::{driver, lifetime, profiler, state, symbol};
use crate::sys::lock::Lock;

fn is_known(context: Handle) -> bool {
    let unknown =
        state::with(|state| (state.context(context).is_none() && !state.unchecked.contains(&context)).then_some(()));
    unknown.is_none()
}

/// The context that owns what this thread allocates.
pub fn current() -> Option<Handle> {
    let current = driver::current_context().ok().filter(|context| *context != 0)?;
    if is_known(current) {
        return Some(current);
    }
    // A green context stands for the primary one. Only a stream tells, and not during a capture.
    driver::executes(STREAM_LEGACY).then(|| driver::context_of(STREAM_LEGACY).unwrap_or(current))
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
    if checker.function.is_none() {
        if !profiler::is_injected() {
            caveat("The driver could not compile cutrace's PTX, so zones were checked by copies, which is slower.");
        }
        profiler::expect_copies();
    }
    // The driver puts the program's first small and first large block right after these.
    let spacers = [Some(checker.table + DEVICE_BYTES - FRONT_BYTES), small_spacer];
    state::change(|state| {
        let mut context = ContextState::new(handle, device, checker);
        for base in spacers.into_iter().flatten() {
            let layout = Layout { front: Some(0), ..Layout::bare(FRONT_BYTES) };
            let (backing, generation) = (Backing::Spacer, state.tick());
            let mut spacer = Block { base, layout, backing, generation, context: handle, device, ..Block::default() };
            context.admit(&mut spacer);
            state.table.insert(spacer);
        }
        state.contexts.push(context);
    });
    lifetime::sweep_at_exit();
}
