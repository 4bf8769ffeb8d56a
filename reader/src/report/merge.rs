//! Makes one finding of each bug's occurrences.

use std::collections::HashMap;

use super::Finding;

#[derive(Default)]
pub(super) struct Merged {
    /// In the order in which they were first added.
    pub findings: Vec<Finding>,
    /// By identity, and by whether they are suppressed.
    indices: HashMap<(String, bool), usize>,
    /// Each process's index in a finding's occurrences, by the finding's index and the process's.
    occurrence_indices: HashMap<(usize, usize), usize>,
}

impl Merged {
    /// Returns the finding if it is a new bug.
    pub fn add(&mut self, finding: Finding, process: usize) -> Option<&mut Finding> {
        let key = (finding.identity(), finding.suppressed_by.is_some());
        let index = *self.indices.entry(key).or_insert(self.findings.len());
        let processes = self.findings.get(index).map_or(0, |first| first.occurrences.len());
        let occurrence_index = *self.occurrence_indices.entry((index, process)).or_insert(processes);
        if let Some(first) = self.findings.get_mut(index) {
            first.absorb(finding, occurrence_index);
            return None;
        }
        self.findings.push(finding);
        self.findings.last_mut()
    }
}
