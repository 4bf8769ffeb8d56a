//! What went wrong, from any number of traces: one [`Finding`] for each bug, and the processes.
//!
//! ```no_run
//! use cutrace_reader::report::{Report, explain};
//! use cutrace_reader::symbols::{Search, Symbolizer};
//!
//! let traces = cutrace_reader::trace::open_all(&["cutrace.app.41".into()])?.traces;
//! let symbolizer = Symbolizer::new(Search::default(), &traces);
//! for finding in Report::new(&traces, &symbolizer).findings {
//!     println!("{}", explain(&finding).headline);
//! }
//! # Ok::<(), cutrace_reader::trace::Error>(())
//! ```

mod advice;
mod bad_jump;
mod coverage;
mod explain;
mod finding;
mod guards;
mod handlers;
mod headline;
mod identity;
mod in_kernel;
pub mod json;
mod kinds;
mod last_calls;
mod merge;
mod origin;
mod process;
mod pytorch;
pub mod sarif;
mod sequels;
mod suppress;
#[cfg(test)]
mod tests;
pub mod text;
mod threads;
mod unmerged;
mod unset;

pub use explain::{Explanation, explain};
pub use finding::{Argument, Finding, Object, Occurrence};
pub use last_calls::Call;
pub use process::{Process, tree};
pub use suppress::{Rule, SuppressionError, Suppressions, write_suppressions};
pub use threads::{Role, Thread};

use crate::holders::Shortage;
use cutrace_format::extension::Extension;

use crate::symbols::Symbolizer;
use crate::text::counted;
use crate::trace::Trace;
use merge::Merged;

/// How many of the holders of the memory that ran out are named.
const HOLDERS: usize = 5;

/// The findings of some traces, merged and with symbols.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// One for each trace, in the same order.
    pub processes: Vec<Process>,
    /// In the order in which they first happened.
    pub findings: Vec<Finding>,
    /// Those that a suppression matched.
    pub suppressed: Vec<Finding>,
    /// The suppressions that matched nothing.
    pub unused_suppressions: Vec<Rule>,
    /// Why some frames have no symbols, or some variables no bounds, as sentences.
    pub notes: Vec<String>,
    /// The files that could not be read at all, as sentences. Whoever opened the traces fills this in.
    pub unreadable: Vec<String>,
    is_of_a_hunt: bool,
}

impl Report {
    /// Reports on `traces`, which [`open_all`](crate::trace::open_all) has put in order.
    pub fn new(traces: &[Trace], symbolizer: &Symbolizer) -> Self {
        Self::with_suppressions(traces, symbolizer, &Suppressions::default())
    }

    /// The same, with the findings that `suppressions` match set apart.
    pub fn with_suppressions(traces: &[Trace], symbolizer: &Symbolizer, suppressions: &Suppressions) -> Self {
        let mut processes = process::list(traces);
        let mut all = Vec::new();
        for (index, trace) in traces.iter().enumerate() {
            let recorded = Shortage::last_recorded(trace);
            processes[index].out_of_memory = recorded.map(|each| Shortage::new(each, trace, symbolizer, HOLDERS));
            for finding in Finding::all_of(trace, index, symbolizer, suppressions) {
                all.push((trace.process().started.saturating_add(finding.recorded.micros), index, finding));
            }
        }
        all.sort_by_key(|(time, ..)| *time);

        // Suppressions look at whole stacks, so they come before the merge.
        let mut used = vec![false; suppressions.rules().len()];
        let mut chunks_left = handlers::MOST_CHUNKS;
        let mut merged = Merged::default();
        for (_, process, mut finding) in all {
            let trace = &traces[process];
            finding.suppressed_by = suppressions.first_match(&finding, trace, &mut used).cloned();
            if let Some(new) = merged.add(finding, process) {
                new.last_calls = last_calls::before(&new.recorded, trace, symbolizer);
                if new.suppressed_by.is_none() {
                    new.threads = threads::of(new, trace, symbolizer, &mut chunks_left);
                }
            }
        }
        let (suppressed, findings): (Vec<_>, Vec<_>) =
            merged.findings.into_iter().partition(|each| each.suppressed_by.is_some());
        for occurrence in findings.iter().flat_map(|finding| &finding.occurrences) {
            processes[occurrence.process].findings += 1;
        }
        let unused = suppressions.rules().iter().zip(used).filter(|(_, used)| !used).map(|(rule, _)| rule.clone());
        Self {
            processes,
            findings,
            suppressed,
            unused_suppressions: unused.collect(),
            notes: symbolizer.notes(),
            unreadable: Vec::new(),
            is_of_a_hunt: traces.iter().any(|trace| trace.records().extensions.contains(&Extension::Hunted)),
        }
    }

    /// Whether a process had a finding that is not suppressed, even one that its trace only counts.
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty() || self.processes.iter().any(|process| process.findings_unrecorded > 0)
    }

    /// Whether a trace could not be read, or is damaged where a finding may have been.
    pub fn is_incomplete(&self) -> bool {
        let mut damage = self.processes.iter().flat_map(|process| &process.damage);
        !self.unreadable.is_empty() || damage.any(|damage| damage.may_hide_findings())
    }

    /// `2 findings` or `no findings`.
    pub(crate) fn verdict(&self) -> String {
        match self.findings.len() {
            0 if self.has_findings() => "no recorded findings".into(),
            0 if self.is_incomplete() => "incomplete, with nothing found in what could be read".into(),
            0 => "no findings".into(),
            count => counted(count as u64, "finding"),
        }
    }

    /// One figure of all the processes together.
    pub(crate) fn total(&self, figure: fn(&Process) -> u64) -> u64 {
        self.processes.iter().map(figure).fold(0, u64::saturating_add)
    }
}

impl Finding {
    /// One process's findings in order, without those that only follow from an earlier one.
    fn all_of(trace: &Trace, process: usize, symbolizer: &Symbolizer, suppressions: &Suppressions) -> Vec<Self> {
        let (mut findings, mut damaged, mut has_faulted) = (Vec::new(), false, false);
        let all = symbolizer.findings(trace).into_iter().map(|found| Self::new(found, trace, process, symbolizer));
        for mut finding in sequels::link(all.collect()) {
            if has_faulted && finding.is_pytorchs_abort() {
                continue;
            }
            has_faulted |= finding.may_have_lost_context() && !suppressions.covers(&finding, trace);
            finding.follows_damage = damaged;
            damaged |= finding.damaged_memory();
            findings.push(finding);
        }
        findings
    }
}
