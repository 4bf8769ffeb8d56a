//! Answers a test runner in the program that asks what has been found since it last asked.
//!
//! A question comes over the alarm's socket, so it arrives after the copy of every finding that came before it.
//! The other side is `python/pytest_cutrace/link.py`.

#![forbid(unsafe_code)]

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cutrace_format::finding::Detection;
use cutrace_reader::report::text::Printer;
use cutrace_reader::report::{Finding, Report, Suppressions};
use cutrace_reader::symbols::Symbolizer;
use cutrace_reader::trace::{self, Trace};
use serde::{Deserialize, Serialize};

use super::copies::{Copies, Mark, Sender, mark_of};

const MOST_ANCESTORS: usize = 64;
/// A runner that has been stopped must not stop the run's report.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Question {
    /// It is about this process and its descendants, but for those that ask for themselves.
    pid: u32,
    /// The abstract name of a listening socket.
    reply_to: String,
    /// Whether the runner will show the findings to the user.
    shows: bool,
    /// Whether that process itself has had a finding, or a repeat, since its last question.
    has_more: bool,
}

impl Question {
    pub fn parse(message: &[u8]) -> Option<Self> {
        serde_json::from_slice(message).ok()
    }

    fn reply(&self, answers: &[Answer]) -> io::Result<()> {
        let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.reply_to)?)?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(&serde_json::to_vec(answers)?)
    }
}

#[derive(Serialize)]
struct Answer {
    text: String,
    /// If it came to light only afterwards: the file and function of each Python frame that allocated or launched.
    earlier_frames: Vec<[String; 2]>,
}

/// A process image that has had a finding.
struct Suspect {
    /// Its own pid first.
    lineage: Vec<u32>,
    /// How often each finding had happened at the last question.
    counts: HashMap<Mark, u64>,
    has_ended: bool,
}

pub struct Questions {
    folder: PathBuf,
    runners: HashSet<u32>,
    /// By trace id.
    suspects: HashMap<u64, Suspect>,
    /// The identities of the findings that a runner has shown.
    shown: HashSet<String>,
}

impl Questions {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), runners: HashSet::new(), suspects: HashMap::new(), shown: HashSet::new() }
    }

    pub fn has_runner(&self) -> bool {
        !self.runners.is_empty()
    }

    pub fn has_shown(&self, finding: &Finding) -> bool {
        self.shown.contains(&finding.identity())
    }

    pub fn answer(&mut self, question: &Question, copies: &Copies, symbols: &Symbolizer, suppressions: &Suppressions) {
        self.runners.insert(question.pid);
        let (mut answers, mut identities) = (Vec::new(), HashSet::new());
        for sender in copies.senders() {
            let Some(report) = self.news_of(sender, question, symbols, suppressions) else { continue };
            for finding in report.findings.iter().filter(|finding| identities.insert(finding.identity())) {
                answers.push(Answer::new(finding, &report, question.pid, symbols));
            }
        }
        if question.reply(&answers).is_ok() && question.shows {
            self.shown.extend(identities);
        }
    }

    /// The findings that have happened since the last question, each with how often.
    fn news_of(
        &mut self,
        sender: &Sender,
        question: &Question,
        symbols: &Symbolizer,
        suppressions: &Suppressions,
    ) -> Option<Report> {
        let folder = &self.folder;
        let new = || Suspect { lineage: lineage(sender, folder), counts: HashMap::new(), has_ended: false };
        let suspect = self.suspects.entry(sender.trace_id()).or_insert_with(new);
        let runner = suspect.lineage.iter().find(|pid| self.runners.contains(pid))?;
        let is_runner = sender.pid() == question.pid;
        if *runner != question.pid || suspect.has_ended || is_runner && !question.has_more {
            return None;
        }
        suspect.has_ended = living_parent(sender.pid()).is_none();
        let own = open_trace(folder, &format!(".{:016x}.", sender.trace_id()));
        let trace = own.or_else(|| Trace::from_bytes(sender.whole()).ok())?;
        let mut report = Report::unmerged(&trace, symbols, suppressions);
        report.findings.retain_mut(|finding| {
            let before = suspect.counts.insert(mark_of(&finding.recorded), finding.count).unwrap_or(0);
            finding.count = finding.count.saturating_sub(before);
            finding.count > 0
        });
        Some(report)
    }
}

impl Answer {
    fn new(finding: &Finding, report: &Report, runner: u32, symbolizer: &Symbolizer) -> Self {
        let mut text = Vec::new();
        Printer { out: &mut text, symbolizer, colour: false }.finding(finding, report, finding.pid != runner).ok();
        let is_late = finding.is_found_later() || finding.recorded.detection == Detection::Device;
        let frames = finding.main_stack().iter().filter(|frame| is_late && frame.language().is_some());
        let earlier_frames = frames.filter_map(|frame| Some([frame.file.clone()?, frame.function.clone()?])).collect();
        let mut text = String::from_utf8_lossy(&text).trim_end().to_owned();
        if finding.occurrences.iter().any(|process| process.count > finding.count) {
            text +=
                "\n  note:  this has happened before from the same stack, and the sizes are those of the first time";
        }
        Self { text, earlier_frames }
    }
}

/// The newest trace that has `part` in its file's name.
fn open_trace(folder: &Path, part: &str) -> Option<Trace> {
    let has_part = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().contains(part));
    let paths = trace::find(&[folder.into()]).ok()?.into_iter().filter(has_part);
    paths.filter_map(|path| Trace::open(&path).ok()).max_by_key(|trace| trace.process().started)
}

fn living_parent(pid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}

/// A shell between the runner and the sender may have ended, and then its trace says who started it.
fn lineage(sender: &Sender, folder: &Path) -> Vec<u32> {
    let parent_of = |pid: &u32| {
        let recorded = || Some(open_trace(folder, &format!(".{pid}."))?.process().parent);
        living_parent(*pid).or_else(recorded).filter(|parent| ![0, std::process::id()].contains(parent))
    };
    let parent = Trace::from_bytes(sender.whole()).ok().map(|trace| trace.process().parent);
    [sender.pid()].into_iter().chain(std::iter::successors(parent, parent_of).take(MOST_ANCESTORS)).collect()
}
