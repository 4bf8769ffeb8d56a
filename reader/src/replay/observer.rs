//! What a replay shows of itself.

use std::ops::ControlFlow;

use cutrace_format::event::{Census, CudaAction, CudaEvent, HostEvent, Operation};
use cutrace_format::finding::Position;
use cutrace_format::{CallId, StackId};

use super::{Block, Change, Gaps, Memory};

/// A hooked call, or one further access of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    /// A libc call.
    Host(&'a HostEvent),
    /// A CUDA call.
    Cuda(&'a CudaEvent),
}

impl Event<'_> {
    /// The hooked function; see [`Trace::call_name`](crate::trace::Trace::call_name).
    #[inline]
    pub fn call(&self) -> CallId {
        match self {
            Self::Host(event) => event.site.call,
            Self::Cuda(event) => event.call,
        }
    }

    /// Where it was called; see [`Trace::frames`](crate::trace::Trace::frames).
    #[inline]
    pub fn stack(&self) -> StackId {
        match self {
            Self::Host(event) => event.site.stack,
            Self::Cuda(event) => event.stack,
        }
    }

    /// Whether it is a further access of the call that made the stream's previous event.
    #[inline]
    pub fn continues(&self) -> bool {
        matches!(self, Self::Host(event) if event.site.continues)
    }

    /// Whether it starts a call of the program's. A block that leaves quarantine is cutrace's own doing.
    #[inline]
    pub(crate) fn is_call(&self) -> bool {
        !self.continues() && !matches!(self, Self::Cuda(CudaEvent { action: CudaAction::Released { .. }, .. }))
    }

    /// The bytes that it allocates or moves. A free and a launch have none.
    #[inline]
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Host(event) => (event.site.operation != Operation::Free).then_some(event.size),
            Self::Cuda(event) => match event.action {
                CudaAction::Allocate { size, .. }
                | CudaAction::Map { size, .. }
                | CudaAction::Unmap { size, .. }
                | CudaAction::Register { size, .. } => Some(size),
                CudaAction::Copy { bytes, .. } | CudaAction::Set { bytes, .. } => Some(bytes),
                _ => None,
            },
        }
    }
}

/// When an event happened, and on which thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Moment {
    /// Its place among the process's replayed events, from 1. The same in every replay of a trace.
    pub number: u64,
    /// Its place in its stream.
    pub position: Position,
    /// The thread's id.
    pub thread: u32,
    /// Microseconds since the process image's start. Never less than the event's before.
    pub micros: u64,
}

/// Follows one process's replay.
pub trait Observer {
    /// What it has learnt in the end.
    type Output;

    /// Sees an event before it takes effect. After a `Break`, only [`finish`](Self::finish) is called.
    fn event(&mut self, _moment: &Moment, _event: Event, _memory: &Memory) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Sees what the latest event does to a block.
    fn change(&mut self, _moment: &Moment, _change: Change, _block: &Block) {}

    /// Sees an inventory mend the memory after lost events. Unless this is overridden, the blocks that it
    /// lacks are shown to [`change`](Self::change) as displaced, and those that it adds as begun.
    fn recount(&mut self, moment: &Moment, before: &Memory, after: &Memory) {
        for block in before.live().filter(|block| !after.has(block)) {
            self.change(moment, Change::Displaced, block);
        }
        for block in after.live().filter(|block| !before.has(block)) {
            self.change(moment, Change::Began, block);
        }
    }

    /// Sees the allocator's own count of the live heap.
    fn census(&mut self, _census: &Census, _memory: &Memory) {}

    /// Sees the memory that the events left, and what they lack.
    fn finish(self, memory: &Memory, gaps: Gaps) -> Self::Output;
}
