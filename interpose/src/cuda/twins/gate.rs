//! Loading a module waits for all that its context has queued, and that may be waiting for the caller. So a twin is
//! loaded only when the context is seen to be idle, and meanwhile no thread may queue work that could stay.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::{calls, now};
use crate::cuda::state;
use crate::cuda::types::{Handle, NOT_READY, NOT_SUPPORTED, SUCCESS, Status};
use crate::sys::lock::Lock;

/// Held for as long as the gate is closed.
static KEEPER: Lock<()> = Lock::new(());
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// The calls that have passed and not returned. One that never returns only keeps further twins out.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static CAPTURES: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotIdle {
    Busy,
    /// Asking would spoil the capture.
    Capturing,
    /// Drivers before CUDA 12.5 cannot be asked.
    OldDriver,
}

/// Runs a call that queues work which the host or another device may have to release.
pub fn pass(real: impl FnOnce() -> Status) -> Status {
    INSIDE.fetch_add(1, SeqCst);
    if IS_CLOSED.load(SeqCst) && !state::is_abandoned() {
        INSIDE.fetch_sub(1, SeqCst);
        let _open = KEEPER.lock();
        INSIDE.fetch_add(1, SeqCst);
    }
    let status = real();
    INSIDE.fetch_sub(1, SeqCst);
    status
}

pub fn begin_capture(real: impl FnOnce() -> Status) -> Status {
    pass(|| {
        let status = real();
        CAPTURES.fetch_add((status == SUCCESS).into(), SeqCst);
        status
    })
}

/// Whether any stream of the process is being captured.
pub fn is_capturing() -> bool {
    CAPTURES.load(SeqCst) > 0
}

/// The call may fail and end the capture all the same.
pub fn end_capture(stream: Handle, real: impl FnOnce() -> Status) -> Status {
    let was_capturing = calls::is_capturing(stream);
    let status = real();
    if was_capturing && !calls::is_capturing(stream) {
        let _ = CAPTURES.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
    status
}

/// Runs `work` if the context, which is current, becomes idle within `patience` nanoseconds.
pub fn when_idle<T>(context: Handle, patience: u64, work: impl FnOnce() -> T) -> Result<T, NotIdle> {
    let _keeper = KEEPER.lock().ok_or(NotIdle::Busy)?;
    IS_CLOSED.store(true, SeqCst);
    let result = await_idle(context, now() + patience).map(|()| work());
    IS_CLOSED.store(false, SeqCst);
    result
}

fn await_idle(context: Handle, deadline: u64) -> Result<(), NotIdle> {
    poll(deadline, || if INSIDE.load(SeqCst) == 0 { Ok(()) } else { Err(NOT_READY) }).or(Err(NotIdle::Busy))?;
    if is_capturing() {
        return Err(NotIdle::Capturing);
    }
    let waited = calls::create_event(calls::EVENT_WITHOUT_TIMING).and_then(|event| {
        let waited = calls::record_context(context, event).and_then(|()| poll(deadline, || calls::query_event(event)));
        let _ = calls::destroy_event(event);
        waited
    });
    waited.map_err(|status| if status == NOT_SUPPORTED { NotIdle::OldDriver } else { NotIdle::Busy })
}

fn poll(deadline: u64, ask: impl Fn() -> Result<(), Status>) -> Result<(), Status> {
    loop {
        // A thread that was descheduled past the deadline still asks once more.
        let is_last = now() >= deadline;
        match ask() {
            Err(NOT_READY) if !is_last => std::thread::yield_now(),
            answer => return answer,
        }
    }
}
