//! Tells the user about a run: each finding as it happens, and the rest at the end.

#![forbid(unsafe_code)]

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use cutrace_reader::collect::{Collected, News};
use cutrace_reader::death;
use cutrace_reader::report::text::{Printer, summary};
use cutrace_reader::report::{Finding, Report, Suppressions};
use cutrace_reader::symbols::{Search, Symbolizer};
use cutrace_reader::text::{printable, shell_word};
use cutrace_reader::trace::Trace;

use super::gathered::Gathered;
use super::questions::{Question, Questions};
use crate::cli::output;

/// Stacks of traces without findings are kept, for their forked children, until there are this many.
const MOST_STACKS_KEPT: usize = 1 << 20;
/// A trace with an endless stream of findings is read again for one part in this many of the time.
const REREAD_SHARE: u32 = 10;
const REMOVED: &str = "traces were removed or moved during the run, so a process that was brief may be missing, with \
    its warnings and any overflow that only debug information shows; -o can put the traces out of the way";

pub struct Reporter {
    /// The pid of the program itself.
    root: u32,
    suppressions: Suppressions,
    /// For looking whether a trace has findings, which must not wait for a download.
    local: Symbolizer,
    symbolizer: Symbolizer,
    gathered: Gathered,
    questions: Questions,
    stacks_kept: usize,
    has_findings: bool,
    /// The count that each finding had when it was printed.
    printed: HashMap<String, u64>,
    /// Live traces with findings that have not been looked at, and when that may happen.
    unread: Vec<PathBuf>,
    /// The same for the copies of findings, which are looked at when a trace is missing.
    has_unread_copies: bool,
    next_reading: Instant,
    has_warned: bool,
}

impl Reporter {
    pub fn new(root: u32, folder: &Path, suppressions: Suppressions, search: Search, all_frames: bool) -> Self {
        Self {
            root,
            suppressions,
            local: Symbolizer::new(Search { download: false, ..search.clone() }, &[]),
            symbolizer: Symbolizer::new(search, &[]).showing_all_frames(all_frames),
            gathered: Gathered::default(),
            questions: Questions::new(folder),
            stacks_kept: 0,
            has_findings: false,
            printed: HashMap::new(),
            unread: Vec::new(),
            has_unread_copies: false,
            next_reading: Instant::now(),
            has_warned: false,
        }
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Findings(path) if !self.unread.contains(&path) => self.unread.push(path),
            News::Collected(Collected::InPlace(trace)) => self.keep(*trace),
            News::Collected(Collected::Rescued(path, bytes)) => {
                self.print_from_memory(bytes.clone());
                self.gathered.rescued.push((path, bytes));
            }
            News::Collected(Collected::Unreadable(error)) => self.gathered.unreadable.push(error),
            News::Trouble(path, error) if !std::mem::replace(&mut self.has_warned, true) => {
                output::warn(format!(
                    "cannot compress {}: {error}; the checks carry on, and the newest events are kept",
                    path.display()
                ));
            }
            _ => {}
        }
    }

    /// Takes a datagram from the program.
    pub fn hear_alarm(&mut self, message: &[u8]) {
        if let Some(question) = Question::parse(message) {
            return self.questions.answer(&question, &self.gathered.copies, &self.symbolizer, &self.suppressions);
        }
        self.has_unread_copies |= self.gathered.copies.add(message).is_some_and(|sender| !sender.has_trace());
    }

    fn keep(&mut self, mut trace: Trace) {
        let has_findings = self.holds_findings(&trace);
        self.has_findings |= has_findings;
        self.stacks_kept += trace.records().stack_frames().count();
        if has_findings {
            self.unread.push(trace.path().into());
        } else if self.stacks_kept > MOST_STACKS_KEPT {
            trace.forget_stacks();
        }
        self.gathered.traces.push(trace);
    }

    /// Prints new findings if it is time to. Returns how long until it should be called again.
    pub fn print_new(&mut self) -> Duration {
        let start = Instant::now();
        // A test runner shows each finding in its test, and what it leaves is printed at the end.
        if self.unread.is_empty() && !self.has_unread_copies || self.questions.has_runner() {
            return Duration::MAX;
        } else if start < self.next_reading {
            return self.next_reading - start;
        }
        for path in std::mem::take(&mut self.unread) {
            match Trace::open(&path) {
                Ok(trace) => self.print_findings_of(&trace),
                Err(_) => self.has_unread_copies = true,
            }
        }
        if std::mem::take(&mut self.has_unread_copies) {
            let copies: Vec<_> = self.gathered.copies.senders().map(|sender| sender.whole()).collect();
            copies.into_iter().for_each(|bytes| self.print_from_memory(bytes));
        }
        self.next_reading = start + start.elapsed() * REREAD_SHARE;
        Duration::MAX
    }

    fn print_from_memory(&mut self, bytes: Vec<u8>) {
        if let Some(trace) = Trace::from_bytes(bytes).ok().filter(|trace| self.holds_findings(trace)) {
            self.has_findings = true;
            self.print_findings_of(&trace);
        }
    }

    fn holds_findings(&self, trace: &Trace) -> bool {
        !trace.records().findings.is_empty() || !self.local.findings(trace).is_empty()
    }

    fn print_findings_of(&mut self, trace: &Trace) {
        let report = Report::with_suppressions(std::slice::from_ref(trace), &self.symbolizer, &self.suppressions);
        self.print_findings(&report);
    }

    fn print(&self, write: impl FnOnce(&mut Printer) -> io::Result<()>) {
        let mut text = Vec::new();
        write(&mut Printer { out: &mut text, symbolizer: &self.symbolizer, colour: true }).ok();
        // In one write, so that it is not mixed with the program's own output.
        let plain = anstream::AutoStream::choice(&io::stderr()) == anstream::ColorChoice::Never;
        let text = if plain { anstream::adapter::strip_bytes(&text).into_vec() } else { text };
        io::stderr().write_all(&text).ok();
    }

    fn print_findings(&mut self, report: &Report) {
        for finding in report.findings.iter().filter(|finding| !self.questions.has_shown(finding)) {
            if let Entry::Vacant(unprinted) = self.printed.entry(finding.identity()) {
                unprinted.insert(finding.count);
                self.print(|printer| printer.finding(finding, report, finding.pid != self.root));
            }
        }
    }

    /// Makes sure that the program's last image has a finding if it has crashed.
    fn record_death(&mut self, signal: i32) -> anyhow::Result<()> {
        let images = self.gathered.traces.iter_mut().filter(|trace| trace.process().pid == self.root);
        if let Some(last) = images.max_by_key(|trace| trace.process().started)
            && death::record(last, signal)?
        {
            *last = Trace::open(last.path())?;
            self.has_findings = true;
        }
        Ok(())
    }

    /// Prints what has not been printed, and a summary. Also returns whether there was a finding, which counts even
    /// if its trace has been deleted since.
    pub fn finish(mut self, folder: &Path, was_folder_removed: bool, status: ExitStatus) -> (Report, bool) {
        let were_traces_removed = was_folder_removed || !self.gathered.rescued.is_empty();
        self.has_findings |= self.gathered.copies.senders().next().is_some();
        self.gathered.complete(folder);
        if let Some(Err(error)) = status.signal().map(|signal| self.record_death(signal)) {
            output::warn(format!("cannot add the program's crash to its trace: {error}"));
        }
        let traces = Trace::link(std::mem::take(&mut self.gathered.traces));
        if !self.has_findings {
            std::mem::swap(&mut self.symbolizer, &mut self.local);
        }
        let mut report = Report::with_suppressions(&traces, &self.symbolizer, &self.suppressions);
        report.unreadable = self.gathered.unreadable.iter().map(ToString::to_string).collect();
        self.print_findings(&report);
        // A runner that has shown them all and has failed for them keeps its own status.
        let is_settled =
            self.questions.has_runner() && self.printed.is_empty() && status.code().is_some_and(|code| code != 0);
        let has_open_findings = report.has_findings() && !is_settled;
        self.print(|printer| {
            let has_grown =
                |finding: &&Finding| self.printed.get(&finding.identity()).is_some_and(|count| *count != finding.count);
            report.findings.iter().filter(has_grown).try_for_each(|finding| printer.recap(finding, &report))?;
            printer.shortages(&report)?;
            if has_open_findings {
                printer.processes(&report)?;
            }
            printer.warnings(&report)
        });
        if were_traces_removed {
            output::warn(REMOVED);
        }
        if let Some(first) = self.gathered.untraced.first().filter(|_| report.has_findings()) {
            output::say("note", &format!("a process that could write no trace had a finding: {}", printable(first)));
        }
        if has_open_findings && !status.success() || status.code().is_none() {
            output::say("note", &format!("the program itself ended with {status}"));
        }
        if !traces.is_empty() || report.is_incomplete() {
            let is_saved = !self.gathered.is_partly_unsaved;
            let next = if is_saved { next_step(&report, folder) } else { String::new() };
            io::stderr().write_all(format!("cutrace: {}{next}\n", summary(&report)).as_bytes()).ok();
        }
        let has_findings = has_open_findings || !self.printed.is_empty();
        // Freeing every table one by one would only delay the exit.
        std::mem::forget((self, traces));
        (report, has_findings)
    }
}

fn next_step(report: &Report, folder: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = folder.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(folder);
    let words = if report.has_findings() { "to see this again: cutrace report" } else { "traces are in" };
    format!("; {words} {}", printable(&shell_word(&short.to_string_lossy())))
}
