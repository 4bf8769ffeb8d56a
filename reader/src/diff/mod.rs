//! What changed between two runs: new and fixed findings, and memory by stack.
//!
//! Nothing is compared by its address in memory, and by line or offset only within one build.

mod findings;
mod memory;
mod naming;
mod render;

pub use memory::{MemoryChange, StackChange};

use crate::report::{Finding, Report};
use crate::stats::Profile;
use crate::symbols::Symbolizer;

/// One side of a comparison.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// Its findings.
    pub report: &'a Report,
    /// Its processes' use of memory.
    pub profiles: &'a [Profile<'a>],
    /// For its stacks.
    pub symbols: &'a Symbolizer,
}

/// The difference between an old run and a new one.
#[non_exhaustive]
pub struct Diff<'a> {
    /// Findings that only the new run has.
    pub new: Vec<&'a Finding>,
    /// Findings that only the old run has.
    pub fixed: Vec<&'a Finding>,
    /// The new run's findings that the old one has too.
    pub unchanged: Vec<&'a Finding>,
    /// Each kind of memory that either run used.
    pub memory: Vec<MemoryChange>,
    /// Why the memory figures may be off, as sentences.
    pub incomplete: Vec<String>,
    old_run: Run<'a>,
    new_run: Run<'a>,
}

impl<'a> Diff<'a> {
    /// Compares the runs, and keeps the `top` stacks that changed most by each measure.
    pub fn new(old_run: Run<'a>, new_run: Run<'a>, top: usize) -> Self {
        let mut fixed = Vec::from_iter(&old_run.report.findings);
        let mut new = Vec::from_iter(&new_run.report.findings);
        let unchanged = findings::take_common(&mut fixed, &mut new);
        let mut incomplete = Vec::new();
        for (side, run) in [("old", old_run), ("new", new_run)] {
            for Profile { trace, gaps, .. } in run.profiles {
                let pid = trace.process().pid;
                incomplete.extend(gaps.reason().map(|reason| format!("process {pid} of the {side} run: {reason}")));
            }
        }
        Self { new, fixed, unchanged, memory: memory::compare(old_run, new_run, top), incomplete, old_run, new_run }
    }
}
