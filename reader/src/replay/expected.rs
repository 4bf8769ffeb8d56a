//! The recorded findings of calls, handed out when a replay reaches their calls.

use std::collections::BTreeMap;

use cutrace_format::event::{CudaAction, CudaEvent};
use cutrace_format::finding::Position;

use super::Event;
use crate::trace::RecordedFinding;

/// By stream and event.
#[derive(Default)]
pub(super) struct Expected<'a>(BTreeMap<(u32, u64), Vec<&'a RecordedFinding>>);

impl<'a> Expected<'a> {
    pub fn add(&mut self, recorded: &'a RecordedFinding) {
        let Position { stream, event } = recorded.finding.position;
        self.0.entry((stream, event)).or_default().push(recorded);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The findings that first happened in this event's call. A CUDA call is judged before it runs and
    /// logged afterwards, with its status, so its findings wait out what happens inside it.
    pub fn arriving(&mut self, position: Position, event: Event) -> Vec<&'a RecordedFinding> {
        let Some(mut findings) = self.0.remove(&(position.stream, position.event)) else { return Vec::new() };
        if matches!(event, Event::Host(_) | Event::Cuda(CudaEvent { action: CudaAction::Released { .. }, .. })) {
            let is_cuda =
                |each: &mut &RecordedFinding| each.finding.call.as_ref().is_some_and(|call| call.starts_with("cu"));
            for waiting in findings.extract_if(.., is_cuda) {
                self.0.entry((position.stream, position.event.wrapping_add(1))).or_default().push(waiting);
            }
        }
        findings
    }

    /// Those whose calls never came.
    pub fn into_rest(self) -> impl Iterator<Item = &'a RecordedFinding> {
        self.0.into_values().flatten()
    }
}
