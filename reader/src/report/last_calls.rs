//! What a thread did just before it crashed.

use std::collections::VecDeque;

use cutrace_format::event::{CudaAction, Entry, Note, Operation};
use cutrace_format::finding::{Finding, Kind};

use crate::symbols::{Location, Symbolizer, user_site, written_call};
use crate::trace::{Step, Trace};

const SHOWN: usize = 5;
/// A call can make several events.
const LOOK_BACK: u64 = 64;

/// A hooked call.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// As the programmer wrote it.
    pub name: String,
    /// The bytes that it allocated or touched.
    pub size: Option<u64>,
    /// Who made it.
    pub site: Option<Location>,
}

pub(super) fn before(finding: &Finding, trace: &Trace, symbolizer: &Symbolizer) -> Vec<Call> {
    let stream = trace.streams().iter().find(|stream| stream.id() == finding.position.stream);
    let Some(stream) = stream.filter(|_| finding.kind == Kind::Crash) else { return Vec::new() };
    let mut cursor = trace.cursor_near(stream, finding.position.event.saturating_sub(LOOK_BACK));
    let (mut calls, mut thread) = (VecDeque::new(), 0);
    while let Some(step) = (cursor.position() < finding.position.event).then(|| cursor.next()).flatten() {
        match step {
            Step::Gap(_) => calls.clear(),
            Step::Entry(Entry::Note(Note::Tick(tick))) => thread = tick.thread,
            _ if thread != finding.thread => {}
            Step::Entry(Entry::Host(event)) if !event.site.continues => {
                let size = (event.site.operation != Operation::Free).then_some(event.size);
                calls.push_back((event.site.call, event.site.stack, size));
            }
            Step::Entry(Entry::Note(Note::Cuda(event))) => {
                let size = match event.action {
                    CudaAction::Allocate { size, .. } => Some(size),
                    CudaAction::Copy { bytes, .. } | CudaAction::Set { bytes, .. } => Some(bytes),
                    CudaAction::Released { .. } => continue,
                    _ => None,
                };
                calls.push_back((event.call, event.stack, size));
            }
            Step::Entry(_) => {}
        }
        calls.drain(..calls.len().saturating_sub(SHOWN));
    }
    let describe = |(call, stack, size)| {
        let stack = symbolizer.stack(trace, trace.frames(stack));
        Call { name: written_call(trace.call_name(call), &stack), size, site: user_site(&stack).cloned() }
    };
    calls.into_iter().map(describe).collect()
}
