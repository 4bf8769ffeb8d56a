//! The report for a terminal.

mod finding;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

pub(crate) use finding::whereabouts;

use super::coverage::Coverage;
use super::guards::Guards;
use super::{Process, Report, tree};
use crate::symbols::Symbolizer;
use crate::text::{counted, cut_to, grouped, printable, shell_line};
use crate::trace::Ending;

const MAX_LETTERS: usize = 140;
/// With more processes than this, the tree shows only those that failed and their ancestors.
const MAX_PROCESSES: usize = 12;
const MAX_INDENT: usize = 20;

const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const LABEL: Style = AnsiColor::Cyan.on_default();
const STRONG: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const PLAIN: Style = Style::new();

/// Writes a report, or parts of one. Whatever came from a traced program is escaped.
pub struct Printer<'a> {
    /// Where the text goes.
    pub out: &'a mut dyn Write,
    /// Finds the source lines.
    pub symbolizer: &'a Symbolizer,
    /// Whether to use colour.
    pub colour: bool,
}

impl Printer<'_> {
    /// The findings, the processes, the warnings and a summary.
    pub fn report(&mut self, report: &Report) -> io::Result<()> {
        report.findings.iter().try_for_each(|finding| self.finding(finding, report, report.processes.len() > 1))?;
        self.shortages(report)?;
        self.processes(report)?;
        self.warnings(report)?;
        self.line(&[(STRONG, &summary(report))])
    }

    fn line(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        for (style, text) in parts {
            let style = if self.colour { *style } else { PLAIN };
            write!(self.out, "{style}{}{style:#}", printable(text))?;
        }
        writeln!(self.out)
    }

    /// Who held the memory when it ran out. A program that has ended well has coped, and gets one line.
    #[doc(hidden)]
    pub fn shortages(&mut self, report: &Report) -> io::Result<()> {
        let has_coped = |process: &Process| process.ending == Some(Ending::Exited(0));
        let all: Vec<_> =
            report.processes.iter().filter_map(|each| Some((each, each.out_of_memory.as_ref()?))).collect();
        let Some((process, shortage)) = all.iter().min_by_key(|(process, _)| has_coped(process)) else { return Ok(()) };
        let mut headline = shortage.headline();
        if report.processes.len() > 1 {
            headline += &format!(", in {} (pid {})", process.name(), process.pid);
        }
        if all.len() > 1 {
            headline += &format!("; so did others in {}", counted(all.len() as u64 - 1, "more process"));
        }
        if has_coped(process) {
            let advice = "; the program carried on, and `cutrace stats` shows who held the memory";
            return self.line(&[(LABEL, "note: "), (PLAIN, &headline), (PLAIN, advice)]);
        }
        self.line(&[(ERROR, "out of memory: "), (STRONG, &headline)])?;
        shortage.rows().iter().try_for_each(|row| self.line(&[(PLAIN, row)]))?;
        writeln!(self.out)
    }

    /// The tree of processes with those that failed, if there is more than one.
    pub fn processes(&mut self, report: &Report) -> io::Result<()> {
        let processes = &report.processes;
        let failed = |process: &Process| process.findings > 0 || matches!(process.ending, Some(Ending::Killed(_)));
        let mut shown: Vec<_> = processes.iter().map(|each| processes.len() <= MAX_PROCESSES || failed(each)).collect();
        for (index, process) in processes.iter().enumerate().rev() {
            if let Some(parent) = process.started_by.filter(|_| shown[index]) {
                shown[parent] = true;
            }
        }
        if processes.len() < 2 || !shown.contains(&true) {
            return Ok(());
        }
        self.line(&[(STRONG, "processes:")])?;
        for (index, depth) in tree(processes).into_iter().filter(|(index, _)| shown[*index]) {
            let process = &processes[index];
            let rank = process.rank.map(|rank| format!("rank {rank} on {}", process.host));
            let facts: Vec<_> = rank.into_iter().chain(process.fate()).collect();
            let facts = if facts.is_empty() { String::new() } else { format!("  ({})", facts.join(", ")) };
            let verdict = if process.findings > 0 {
                format!("  <- {}", counted(process.findings, "finding"))
            } else {
                String::new()
            };
            let start = format!("{:1$}{2} ", "", 2 + 2 * depth.min(MAX_INDENT), process.pid);
            let command = cut_to(MAX_LETTERS, &shell_line(&process.command));
            self.line(&[(FAINT, &start), (PLAIN, &command), (FAINT, &facts), (ERROR, &verdict)])?;
        }
        let others = shown.iter().filter(|shown| !**shown).count() as u64;
        if others > 0 {
            self.line(&[(FAINT, &format!("  ... and {} without a finding", counted(others, "process")))])?;
        }
        writeln!(self.out)
    }

    /// Limits on what was checked, damage, missing symbols and unused suppressions; then how much of the heap
    /// and of the kernels was checked.
    pub fn warnings(&mut self, report: &Report) -> io::Result<()> {
        let mut caveats = BTreeMap::<&String, Vec<&Process>>::new();
        let mut lines = report.unreadable.clone();
        for process in &report.processes {
            process.caveats.iter().for_each(|caveat| caveats.entry(caveat).or_default().push(process));
            lines.extend(process.damage.iter().map(|damage| format!("{}: {damage}", process.trace.display())));
            lines.extend(process.unrecorded());
        }
        lines.extend(caveats.into_iter().map(|(caveat, processes)| match processes[..] {
            _ if report.processes.len() == 1 => caveat.clone(),
            [only] => format!("{caveat} (in {}, pid {})", only.name(), only.pid),
            _ => format!("{caveat} (in {})", counted(processes.len() as u64, "process")),
        }));
        let coverage = Coverage::total(report);
        lines.extend(coverage.warnings());
        lines.extend(report.notes.iter().cloned());
        lines.extend(report.unused_suppressions.iter().map(|rule| format!("unused suppression at {rule}")));
        lines.iter().try_for_each(|line| self.line(&[(WARNING, "warning: "), (PLAIN, line)]))?;
        // A hunt's later runs have checked far more than the sample in its first.
        let notes = Guards::total(report).summary().into_iter().chain(coverage.summary());
        notes.filter(|_| !report.is_of_a_hunt).try_for_each(|note| self.line(&[(LABEL, "note: "), (PLAIN, &note)]))?;
        report.next_step().map_or(Ok(()), |step| self.line(&[(LABEL, "help: "), (PLAIN, &step)]))
    }
}

/// `2 findings; 3 processes, 1,200 events`.
pub fn summary(report: &Report) -> String {
    let if_any =
        |count: u64, words: &str| if count == 0 { String::new() } else { format!(", {} {words}", grouped(count)) };
    format!(
        "{}{}; {}, {}{}",
        report.verdict(),
        if_any(report.suppressed.len() as u64, "suppressed"),
        counted(report.processes.len() as u64, "process"),
        counted(report.total(|process| process.events), "event"),
        if_any(report.total(|process| process.events_lost), "more lost"),
    )
}
