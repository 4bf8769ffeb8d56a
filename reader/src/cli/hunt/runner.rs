//! Runs the program once, and gathers what came of it.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use cutrace_format::extension::Extension;
use cutrace_format::options::{ALARM_VARIABLE, COLLECTOR_VARIABLE};
use cutrace_format::trial::{Allocated, Batch, TRIAL_VARIABLE, Trial};
use cutrace_reader::collect::{Collected, Collector, News};
use cutrace_reader::symbols::Symbolizer;
use cutrace_reader::trace::Trace;
use tempfile::TempDir;

use super::outcome::{Ending, Outcome, Text};
use super::progress::Progress;
use super::session::{Interruptions, Session};
use super::sighting::{Sighting, Signature};
use super::stdin::Input;
use crate::cli::run::program;

const POLL: Duration = Duration::from_millis(50);
/// A later run is stopped when it has printed this much more than four times what the first did.
const SPARE_STDOUT_BYTES: u64 = 64 << 20;

/// Why a hunt ends before it has tried everything.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Stop {
    #[error("the limit on runs was reached; --max-runs raises it")]
    Limit,
    #[error("the hunt was interrupted")]
    Signal(i32),
}

/// How one run differs from `cutrace run`.
#[derive(Clone, Default)]
pub struct Plan {
    pub trial: Option<Trial>,
    pub variables: Vec<(&'static str, OsString)>,
    /// How long it may take.
    pub patience: Option<Duration>,
}

pub struct Run {
    pub outcome: Outcome,
    pub sightings: Vec<Sighting>,
    pub traces: Vec<Trace>,
    pub folder: TempDir,
    pub duration: Duration,
}

impl Run {
    /// What a trial allocated, each with the index of a trace that has its stack.
    pub fn batches(&self) -> BTreeMap<Batch, (Allocated, usize)> {
        let mut batches = BTreeMap::new();
        for (index, trace) in self.traces.iter().enumerate() {
            for extension in &trace.records().extensions {
                if let Extension::Allocated(allocated) = extension {
                    batches.entry(allocated.batch).or_insert((*allocated, index));
                }
            }
        }
        batches
    }
}

/// What every run has in common.
pub struct Job {
    pub command: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    pub input: Input,
    pub compared_files: Vec<PathBuf>,
    pub most_runs: u32,
    /// The user's limit, which replaces each plan's.
    pub timeout: Option<Duration>,
    pub interruptions: Interruptions,
}

pub struct Runner {
    job: Job,
    pub symbolizer: Symbolizer,
    pub progress: Progress,
    pub runs: u32,
    first_stdout_bytes: Option<u64>,
}

impl Runner {
    pub fn new(job: Job, symbolizer: Symbolizer) -> Self {
        Self { progress: Progress::new(job.most_runs), job, symbolizer, runs: 0, first_stdout_bytes: None }
    }

    /// Refuses every further run.
    pub fn give_up(&mut self) {
        self.job.most_runs = self.runs;
    }

    /// Only the first run's stdout and stderr are shown.
    pub fn run(&mut self, doing: &str, plan: &Plan) -> anyhow::Result<Run> {
        if self.runs == self.job.most_runs {
            return Err(Stop::Limit.into());
        }
        self.runs += 1;
        self.progress.start_run(self.runs, doing);
        // Not in the hunt's own folder, which must never hold what is unconfirmed.
        let folder = TempDir::with_prefix("cutrace-hunt.").context("cannot make a temporary folder; set TMPDIR")?;
        let stdout = tempfile::NamedTempFile::new_in(&folder).context("cannot make a file for the program's output")?;
        let collector = Collector::new(folder.path());
        let mut command = self.command(plan, folder.path(), collector.token());
        command.stdin(self.job.input.replay().context("cannot replay stdin")?).stdout(stdout.as_file().try_clone()?);
        let (mut printed, started) = (stdout.reopen()?, Instant::now());
        let session = Session::start(command, self.job.interruptions)
            .map_err(|error| program::start_failure(Path::new(&self.job.command[0]), &error))?;
        let (running, news) = collector.start().context("cannot start the collector's threads")?;
        let ending = self.wait(session, &mut printed, self.job.timeout.or(plan.patience));
        let duration = started.elapsed();
        drop(running);
        let traces = Trace::link(news.iter().filter_map(trace_of).collect::<Result<_, _>>()?);
        let ending = ending?;
        self.first_stdout_bytes.get_or_insert(printed.metadata()?.len());
        printed.rewind()?;
        let sightings = self.sightings(&traces);
        let findings = sightings.iter().map(|sighting| sighting.signature.clone()).collect();
        let outcome = Outcome { ending, findings, texts: self.texts(printed)? };
        Ok(Run { outcome, sightings, traces, folder, duration })
    }

    fn command(&self, plan: &Plan, folder: &Path, token: u32) -> Command {
        let mut command = Command::new(&self.job.command[0]);
        command.args(&self.job.command[1..]).envs(self.job.variables.iter().cloned());
        // The variables have the same length in each run, and so leave the stack at the same address.
        command.env("CUTRACE_OUTPUT", folder).env(COLLECTOR_VARIABLE, format!("{token:010}"));
        command.env_remove(ALARM_VARIABLE).env_remove("CUTRACE_GUARD").env_remove(TRIAL_VARIABLE);
        if let Some(trial) = &plan.trial {
            // Sampling goes by the clock, and a search for leaks by what fresh memory holds.
            command.env(TRIAL_VARIABLE, trial.encode()).env("CUTRACE_SAMPLING", "0").env("CUTRACE_RECORD", "findings");
            command.env_remove("CUTRACE_LEAKS").env_remove("CUTRACE_GUARD_FROM");
        }
        command.envs(plan.variables.iter().cloned());
        if self.first_stdout_bytes.is_some() {
            command.stderr(Stdio::null());
        }
        command
    }

    fn wait(&self, session: Session, printed: &mut File, patience: Option<Duration>) -> anyhow::Result<Ending> {
        let started = Instant::now();
        loop {
            let has_ended = session.has_ended().context("cannot wait for the program")?;
            let is_flooding = match self.first_stdout_bytes {
                Some(first) => printed.metadata()?.len() > 4 * first + SPARE_STDOUT_BYTES,
                // A closed pipe is no reason to give up the hunt.
                None => {
                    io::copy(printed, &mut io::stdout()).and_then(|_| io::Write::flush(&mut io::stdout())).ok();
                    false
                }
            };
            if has_ended {
                return Ok(Ending::Status(session.end().context("cannot wait for the program")?));
            } else if is_flooding || patience.is_some_and(|patience| started.elapsed() > patience) {
                return Ok(Ending::Stopped);
            } else if let Some(signal) = self.job.interruptions.wait(POLL) {
                return Err(Stop::Signal(signal).into());
            }
            self.progress.tick();
        }
    }

    fn sightings(&self, traces: &[Trace]) -> Vec<Sighting> {
        let mut sightings = Vec::new();
        for (index, trace) in traces.iter().enumerate() {
            for finding in self.symbolizer.findings(trace).into_iter().map(|recorded| recorded.finding) {
                sightings.push(Sighting { signature: Signature::of(&finding, trace), finding, trace: index });
            }
        }
        sightings
    }

    /// A file that is missing counts as empty.
    fn texts(&self, stdout: File) -> anyhow::Result<Vec<Text>> {
        let mut texts = vec![Text::read("stdout".into(), stdout)?];
        for file in &self.job.compared_files {
            let name = file.display().to_string();
            let text = match File::open(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Text::read(name, io::empty()),
                opened => opened.and_then(|opened| Text::read(name, opened)),
            };
            texts.push(text.with_context(|| format!("cannot compare {}", file.display()))?);
        }
        Ok(texts)
    }
}

fn trace_of(news: News) -> Option<anyhow::Result<Trace>> {
    let trace = match news {
        News::Collected(Collected::InPlace(trace)) => Ok(*trace),
        News::Collected(Collected::Rescued(_, bytes)) => Trace::from_bytes(bytes),
        News::Collected(Collected::Unreadable(error)) => Err(error),
        _ => return None,
    };
    Some(trace.context("a run's trace cannot be read"))
}
