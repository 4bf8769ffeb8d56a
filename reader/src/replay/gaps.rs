//! What a replay could not know.

use cutrace_format::options::Level;
use serde::Serialize;

use crate::text::counted;
use crate::trace::Trace;

/// Why a process's replayed memory may differ from the real one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[non_exhaustive]
pub struct Gaps {
    /// Events that made room for newer ones, found no room, or were damaged.
    pub events_lost: u64,
    /// Part of the file cannot be read.
    pub damaged: bool,
    /// It was forked, and the parent's trace is not among those given.
    pub parent_absent: bool,
    /// It was forked, and the parent's events have gaps of their own.
    pub parent_incomplete: bool,
    /// It ran with `--record findings`.
    pub not_recorded: bool,
}

impl Gaps {
    /// As far as is known without reading the events.
    pub(super) fn of(trace: &Trace) -> Self {
        Self {
            events_lost: trace.events_lost(),
            damaged: !trace.damage().is_empty(),
            not_recorded: trace.process().options.record == Level::Findings,
            ..Self::default()
        }
    }

    /// Whether every allocation and free is known.
    pub fn is_complete(&self) -> bool {
        *self == Self::default()
    }

    /// What is missing, as a clause; `None` when nothing is.
    pub fn reason(&self) -> Option<String> {
        let lost = format!("{} lost (a larger --max-size keeps more)", counted(self.events_lost, "event"));
        let reasons = [
            (self.events_lost > 0, lost.as_str()),
            (self.damaged, "the trace is damaged"),
            (self.parent_absent, "the trace of the process that it was forked from is absent"),
            (self.parent_incomplete, "the process that it was forked from lacks events"),
            (self.not_recorded, "--record findings keeps no events"),
        ];
        let given: Vec<_> = reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect();
        (!given.is_empty()).then(|| given.join("; "))
    }
}
