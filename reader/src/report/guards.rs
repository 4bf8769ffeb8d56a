//! How much of the heap had sampled guard pages.

use cutrace_format::extension::Tally;
use serde_json::{Value, json};

use super::Report;
use crate::text::{counted, grouped};
use crate::trace::Trace;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Guards {
    /// Those that allocated. A forked child has only the ones that its parent had not used.
    stacks: u64,
    /// Those that had a guard on at least one block.
    guarded_stacks: u64,
    blocks: u64,
}

impl Guards {
    pub fn of(trace: &Trace) -> Self {
        let count = |tally| trace.records().tallies.get(&tally).copied().unwrap_or(0);
        let (stacks, guarded_stacks) = (count(Tally::AllocationStacks), count(Tally::GuardedStacks));
        // A child may be the first to guard one of its parent's.
        Self { stacks: stacks.max(guarded_stacks), guarded_stacks, blocks: count(Tally::GuardedBlocks) }
    }

    pub fn total(report: &Report) -> Self {
        Self {
            stacks: report.total(|process| process.guards.stacks),
            guarded_stacks: report.total(|process| process.guards.guarded_stacks),
            blocks: report.total(|process| process.guards.blocks),
        }
    }

    /// The sentence that says how much was checked, if any blocks were sampled from.
    pub fn summary(&self) -> Option<String> {
        let percent = match self.guarded_stacks.saturating_mul(100).checked_div(self.stacks)? {
            0 if self.guarded_stacks > 0 => "under 1".into(),
            percent => percent.to_string(),
        };
        Some(format!(
            "plain loads were checked on a sample of {}, from {} of {} ({percent}%)",
            counted(self.blocks, "heap block"),
            grouped(self.guarded_stacks),
            counted(self.stacks, "allocation stack"),
        ))
    }

    pub fn json(&self) -> Option<Value> {
        let counts =
            json!({"stacks": self.stacks, "stacks_guarded": self.guarded_stacks, "blocks_guarded": self.blocks});
        Some(counts).filter(|_| self.stacks > 0)
    }
}
