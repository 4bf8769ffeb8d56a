//! `cutrace hunt`: runs a program again and again with different heaps, and believes only what repeats.
//!
//! [`STAGES`] is the order of work. Each stage makes its runs through the [`runner`], compares their [`outcome`]s,
//! and puts what it has confirmed into the [`evidence`], from which the folder is written at the [`end`].

mod end;
mod evidence;
mod exact_ends;
mod outcome;
mod progress;
mod runner;
mod session;
mod sighting;
mod state;
mod stdin;
mod strays;
mod unset;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, ensure};
use cutrace_reader::symbols::{Search, Symbolizer};
use cutrace_reader::text::path;

use super::run::{self, folder, program, settings};
use super::{input, lib_path};
use end::Step;
use outcome::Ending;
use runner::{Job, Plan, Runner, Stop};
use session::Interruptions;
use state::Hunt;

const DETAILS: &str = "\
The program runs many times, about ten if it is correct and fifty if it is not, and some of the runs are made to \
misbehave. Each does whatever the program does: it writes its files and sends its messages. So hunt a small job that \
can be repeated, on a copy of its data. Every run gets the same stdin, or an empty one from a terminal. Only the \
first run's output is shown.

Examples:
  cutrace hunt -- ./app small.dat                   Compare the exit status and stdout
  cutrace hunt --compare out.png -- ./render scene  Compare a file too
  cutrace hunt --guard -- ./app < requests.txt      Guard every block, however long that takes

Exit status: 66 if a finding was confirmed, 2 if the program could not be checked, and otherwise its first run's.";

/// Returns what came of it, or `None` if it had nothing to do.
type Stage = fn(&mut Hunt) -> anyhow::Result<Option<String>>;

/// After the run of the program as it is. Those that may take many runs come last.
const STAGES: [(&str, Stage); 7] = [
    ("zeros in fresh memory", strays::with_zeros),
    ("guards behind the blocks", strays::behind),
    ("guards in front of the blocks", strays::in_front),
    ("guards on damaged blocks", strays::on_earlier_findings),
    ("exact ends", exact_ends::everywhere),
    ("patterns in fresh memory", unset::fills),
    ("alignment by site", exact_ends::by_site),
];

/// Run a program many times, to find the stray load or the unset byte that one run misses
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
#[command(mut_arg("guard", |guard| guard.help("Guard every heap block, where a busy program would get a sample")))]
pub struct Arguments {
    /// A file that the program writes, to compare between runs like its stdout; may be repeated
    #[arg(long, value_name = "FILE")]
    compare: Vec<PathBuf>,
    /// The most times to run the program
    #[arg(long, value_name = "COUNT", default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..))]
    max_runs: u32,
    /// Stop any run that takes longer [default: no limit on the first run, and on the others a multiple of its time]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    flags: settings::Flags,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0, such as 30 or 0.5")
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (options, mut variables) = arguments.flags.resolve()?;
    let search = arguments.symbols.search()?;
    let suppressions =
        input::suppressions(&Vec::from_iter(options.suppress.as_deref().map(|file| path(file).into())), &[])?;
    let may_choose_launches = variables.iter().all(|(name, _)| *name != "CUTRACE_CHECK_LAUNCHES");
    variables.push(("LD_PRELOAD", run::preload_list(&lib_path::unpack()?)));
    let (program, interruptions) = (PathBuf::from(&arguments.command[0]), Interruptions::hold());
    let job = Job {
        command: arguments.command,
        variables,
        input: stdin::Input::of_stdin().context("cannot keep stdin for the later runs")?,
        compared_files: arguments.compare.clone(),
        most_runs: arguments.max_runs,
        timeout: arguments.timeout,
        interruptions,
    };
    let folder = folder::choose(options.output.as_deref().map(path), &program)
        .map_err(|wanted| anyhow::anyhow!("cannot write traces to {}, or anywhere else", wanted.display()))?;
    let runner = Runner::new(job, Symbolizer::new(Search { download: false, ..search.clone() }, &[]));
    let mut hunt = Hunt::new(runner, options.guard, may_choose_launches);

    let (steps, stop) = try_everything(&mut hunt, &program, &arguments.compare);
    hunt.runner.progress.finish();
    let first_ending = hunt.evidence.exhibits.first().map(|first| first.run.outcome.ending);
    let report = first_ending.map(|_| end::conclude(&hunt, &steps, &folder, search, &suppressions)).transpose();
    // This removes the runs' folders, and then ours if it is empty.
    drop(hunt);
    options.output.is_none().then(|| std::fs::remove_dir(&folder).ok());
    let has_findings = report?.is_some_and(|report| report.has_findings());
    match (stop.map(anyhow::Error::downcast), first_ending) {
        (Some(Ok(Stop::Signal(signal))), _) => Ok(run::signals::end_like(ExitStatus::from_raw(signal))),
        _ if has_findings => Ok(super::status(true)),
        (Some(Err(error)), _) => Err(error),
        (_, Some(Ending::Status(status))) => Ok(run::signals::end_like(status)),
        _ => anyhow::bail!("the program did not end within --timeout"),
    }
}

/// Also returns why it has stopped early, if it has.
fn try_everything(hunt: &mut Hunt, program: &Path, files: &[PathBuf]) -> (Vec<Step>, Option<anyhow::Error>) {
    let (mut steps, mut stop) = (Vec::new(), None);
    let first = |hunt: &mut Hunt| as_it_is(hunt, program, files).map(Some);
    let later = STAGES.iter().map(|(title, stage)| (*title, stage as &dyn Fn(&mut Hunt) -> _));
    for (title, stage) in [("the program as it is", &first as &dyn Fn(&mut Hunt) -> _)].into_iter().chain(later) {
        let runs_before = hunt.runner.runs;
        if stop.is_some() {
            hunt.runner.give_up();
        }
        let verdict = match stage(hunt) {
            Ok(None) => continue,
            Ok(Some(verdict)) => verdict,
            Err(_) if stop.is_some() => "not tried".into(),
            Err(error) => format!("unfinished: {:#}", stop.insert(error)),
        };
        steps.push(Step { title, runs: hunt.runner.runs - runs_before, verdict, is_finished: stop.is_none() });
    }
    (steps, stop)
}

fn as_it_is(hunt: &mut Hunt, program: &Path, files: &[PathBuf]) -> anyhow::Result<String> {
    let run = hunt.runner.run("the program as it is", &Plan::default())?;
    let (name, obstacle) = (program.display(), program::preload_obstacle(program));
    match obstacle {
        Some(obstacle) if run.traces.is_empty() => anyhow::bail!("{name} was not checked: {obstacle}"),
        Some(obstacle) => drop(hunt.caveats.insert(format!("only what {name} started was checked: {obstacle}"))),
        None => ensure!(!run.traces.is_empty(), "{name} left no trace; `cutrace run` may say why"),
    }
    if let Some(missing) = files.iter().find(|file| !file.exists()) {
        hunt.caveats.insert(format!("the first run did not write {}, which --compare names", missing.display()));
    }
    hunt.first_duration = run.duration;
    let has_ended = run.outcome.ending != Ending::Stopped;
    let count = hunt.confirm(run, &Plan { patience: Some(hunt.patience()), ..Plan::default() }, |_| true)?;
    ensure!(has_ended, "the program did not end within --timeout");
    Ok(if count == 0 { "no finding".into() } else { strays::found(count) })
}
