//! What a replay could not know.

use cutrace_format::options::Level;
use serde::Serialize;

use super::Memory;
use crate::names::seconds;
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
    #[serde(skip)]
    pub(super) recovery: Recovery,
}

/// How far inventories have made up for the missing events, as to the memory that is live at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Recovery {
    /// There was no inventory, or no need of one.
    #[default]
    None,
    Whole,
    /// Events are missing after the inventory of this time too.
    LostSince {
        micros: u64,
    },
    /// Blocks were freed that the inventory of this time has only in its totals.
    FreedSince {
        micros: u64,
        blocks: u64,
    },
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

    /// With what the replay has made of them by the time that it has this memory.
    pub(super) fn ending_with(self, memory: &Memory) -> Self {
        let recovery = match memory.doubt.counted_micros {
            _ if self.is_complete() => Recovery::None,
            _ if memory.is_certain() => Recovery::Whole,
            None => Recovery::None,
            Some(micros) if memory.doubt.lost_until.is_some() => Recovery::LostSince { micros },
            Some(micros) => Recovery::FreedSince { micros, blocks: memory.doubt.unknown_frees },
        };
        Self { recovery, ..self }
    }

    /// Whether every allocation and free is known.
    pub fn is_complete(&self) -> bool {
        *self == Self::default()
    }

    /// Whether each stack's live memory at the end is known, which it may be although events are missing.
    pub fn knows_live_memory(&self) -> bool {
        self.is_complete() || self.recovery == Recovery::Whole
    }

    /// Whether inventories stand in for missing events.
    pub(crate) fn is_recounted(&self) -> bool {
        self.recovery != Recovery::None
    }

    /// What is missing and what is known nonetheless, as clauses; `None` when nothing is missing.
    pub fn reason(&self) -> Option<String> {
        let cause = self.cause()?;
        let live = match self.recovery {
            Recovery::None => return Some(cause),
            Recovery::Whole => "is whole".into(),
            Recovery::LostSince { micros } => format!("lacks some of what happened after {}", seconds(micros)),
            Recovery::FreedSince { micros, blocks } => {
                format!("still includes {} freed after {}", counted(blocks, "block"), seconds(micros))
            }
        };
        Some(format!("{cause}; the memory live at the end {live}, and the peak may have been higher"))
    }

    /// What is missing, as a clause.
    pub(crate) fn cause(&self) -> Option<String> {
        let lost = format!("{} lost (a larger --max-size keeps more)", counted(self.events_lost, "event"));
        let causes = [
            (self.events_lost > 0, lost.as_str()),
            (self.damaged, "the trace is damaged"),
            (self.parent_absent, "the trace of the process that it was forked from is absent"),
            (self.parent_incomplete, "the process that it was forked from lacks events"),
            (self.not_recorded, "--record findings keeps no events"),
        ];
        let given: Vec<_> = causes.into_iter().filter(|(holds, _)| *holds).map(|(_, cause)| cause).collect();
        if given.is_empty() { None } else { Some(given.join("; ")) }
    }
}
