//! What `cutrace hunt` adds to a report: the words for an unset byte, and the advice to run it.

use super::Report;
use crate::text::shell_line;

/// A longer command is not spelt out.
const LONGEST_COMMAND: usize = 60;

impl Report {
    /// What to try next, if there is no finding.
    pub fn next_step(&self) -> Option<String> {
        let is_clean = !self.has_findings() && !self.is_incomplete();
        let command = shell_line(&self.processes.first().filter(|_| is_clean && !self.is_of_a_hunt)?.command);
        let is_one_job = self.processes.iter().skip(1).all(|process| process.started_by.is_some());
        let command = if is_one_job && command.len() <= LONGEST_COMMAND { &command } else { "PROGRAM" };
        Some(format!(
            "if the program misbehaves, `cutrace hunt -- {command}` reruns it to look for stray loads and unset bytes"
        ))
    }
}
