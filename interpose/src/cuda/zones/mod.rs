//! Finds what kernels store outside their blocks.
//!
//! Each stream has a *timeline*. Between its launches a *service* runs on it: [`plan`] decides which blocks to
//! fill, check and retire, and [`service`] has the [`checker`] kernel do it, or under a profiler [`staging`]'s
//! copies. A service ends by storing its *ticket*. [`damage`] reads what was seen, and [`blame`]
//! works out from the [`history`] and those tickets which launches could have done it. [`guests`] has a context
//! check its blocks for the launches of another, and [`batch`] says which launches share a service.

pub mod batch;
pub mod blame;
pub mod checker;
pub mod context;
pub mod damage;
pub mod guests;
pub mod history;
pub mod plan;
pub mod protocol;
pub mod service;
pub mod setup;
pub mod staging;

use super::site::is_default_stream;
use super::types::Handle;
use super::{driver, state};

/// A stream on which zones can be checked.
#[derive(Debug, Clone, Copy)]
pub struct CheckedStream {
    pub context: Handle,
    pub device: u16,
    pub timeline: usize,
    pub handle: Handle,
}

impl CheckedStream {
    /// A stream that is not being captured, in a context that is set up if need be.
    pub fn prepare(stream: Handle) -> Option<Self> {
        Self::in_known_context(stream).or_else(|| {
            setup::prepare(driver::context_of(stream).ok()?);
            Self::in_known_context(stream)
        })
    }

    /// Any stream, if there can be something to check on it.
    pub fn of(stream: Handle) -> Option<Self> {
        if state::is_used() && driver::executes(stream) { Self::in_known_context(stream) } else { None }
    }

    /// cutrace's own stream in a context.
    pub fn private(context: Handle) -> Option<Self> {
        state::with(|state| {
            let known = state.context(context)?;
            Some(Self { context, device: known.device, timeline: context::PRIVATE, handle: known.checker.stream })
        })
    }

    /// Runs driver calls that queue work on the stream.
    pub fn within<T>(self, work: impl FnOnce() -> T) -> T {
        // Which stream a default handle means depends on the current context, which may be a green one.
        if is_default_stream(self.handle) { work() } else { driver::within(self.context, work) }
    }

    fn in_known_context(stream: Handle) -> Option<Self> {
        let (context, id) = (driver::context_of(stream).ok()?, driver::stream_id(stream).ok()?);
        state::with(|state| {
            let now = state.tick();
            let known = state.context(context)?;
            Some(Self { context, device: known.device, timeline: known.timeline_for(id, now)?, handle: stream })
        })
    }
}
