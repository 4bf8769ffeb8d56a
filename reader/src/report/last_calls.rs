//! What a thread did just before it crashed.

use std::collections::VecDeque;

use cutrace_format::event::{Entry, Note};
use cutrace_format::finding::{Finding, Kind};

use crate::replay::Event;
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
    while cursor.position() < finding.position.event
        && let Some(step) = cursor.next()
    {
        let event = match &step {
            Step::Gap(_) => {
                calls.clear();
                continue;
            }
            Step::Entry(Entry::Note(Note::Tick(tick))) => {
                thread = tick.thread;
                continue;
            }
            Step::Entry(Entry::Host(event)) => Event::Host(event),
            Step::Entry(Entry::Note(Note::Cuda(event))) => Event::Cuda(event),
            Step::Entry(_) => continue,
        };
        if thread == finding.thread && event.is_call() {
            calls.push_back((event.call(), event.stack(), event.size()));
        }
        calls.drain(..calls.len().saturating_sub(SHOWN));
    }
    let describe = |(call, stack, size)| {
        let stack = symbolizer.stack(trace, trace.frames(stack));
        Call { name: written_call(trace.call_name(call), &stack), size, site: user_site(&stack).cloned() }
    };
    calls.into_iter().map(describe).collect()
}
