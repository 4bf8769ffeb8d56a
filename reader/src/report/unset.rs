//! What `cutrace hunt` adds to a report: the words for an unset byte, and the advice to run it.

use cutrace_format::extension::Extension;

use super::{Explanation, Finding, Report};
use crate::text::shell_line;

/// A longer command is not spelt out.
const LONGEST_COMMAND: usize = 60;

impl Finding {
    /// For an `uninitialised` finding: the member that holds the byte, such as `Window::seen`, if that is known.
    pub fn member(&self) -> Option<&str> {
        self.unset.as_ref()?.member.as_deref()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Unset {
    member: Option<String>,
    pub effect: String,
    consequence: Option<String>,
}

impl Unset {
    pub fn of(extension: &Extension) -> Option<Self> {
        let Extension::Unset { member, effect, consequence } = extension.clone() else { return None };
        Some(Self { member, effect, consequence })
    }
}

pub(super) fn add_words(finding: &Finding, words: &mut Explanation) {
    let Some(Unset { member, effect, consequence }) = &finding.unset else { return };
    words.facts.extend(member.clone().map(|member| ("member", member)));
    words.notes.push(effect.clone());
    words.notes.extend(consequence.as_ref().map(|finding| format!("that also leads to this: {finding}")));
    let what = if member.is_some() { "that member" } else { "what lies at that offset" };
    words.help.push(format!("set {what} before it is read; later bytes of the block may be unset too"));
}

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
