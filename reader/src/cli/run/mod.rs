//! `cutrace run`: starts a program with the library preloaded, collects its traces and reports.

mod alarm;
mod copies;
pub(super) mod folder;
mod gathered;
pub(super) mod program;
mod questions;
mod reporter;
pub(super) mod settings;
pub(super) mod signals;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::{never, select_biased};
use cutrace_format::options::{ALARM_VARIABLE, COLLECTOR_VARIABLE};
use cutrace_reader::collect::Collector;
use cutrace_reader::report::Report;
use cutrace_reader::text::path;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{input, lib_path, output};
use alarm::Alarm;
use reporter::Reporter;

/// How long the last datagrams may take from the socket to this thread.
const ALARM_PATIENCE: Duration = Duration::from_secs(10);

const EXAMPLES: &str = "\
Plain loads are seen on the heap only:
  by default    from a freed block, or past a block's end rounded up to 16 bytes, in a sample: the
                first blocks of each allocation stack, and some later ones; and in any freed block
                if the value crashes the program
  --guard       the same in every block
  cutrace hunt  also right past the end, before the start, and of bytes that were never set

Examples:
  cutrace run -- ./app input.dat                    Explain its memory errors as they happen
  cutrace run --on-error clamp -- ./viewer          Survive \"buffer overflow detected\"
  cutrace run --guard-from cutrace.app.41 -- ./app  Find the line behind earlier damage
  cutrace run --unpool -- python train.py           Give each PyTorch tensor its own bounds
  mpirun -n 4 cutrace run -o traces -- ./solver     Record every rank into one folder

Exit status: 66 if any process had a finding, 2 if the program could not be checked, and otherwise the program's own.";

/// Run a program, and explain its memory errors
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    flags: settings::Flags,
    /// Show every frame, also those of standard libraries, interpreters and frameworks
    #[arg(long)]
    all_frames: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (options, variables) = arguments.flags.resolve()?;
    let search = arguments.symbols.search()?;
    let suppressions =
        input::suppressions(&Vec::from_iter(options.suppress.as_deref().map(|file| path(file).into())), &[])?;
    if let Some(earlier) = &options.guard_from {
        let traces = input::open(&[path(earlier).into()]).context("cannot use --guard-from")?;
        if traces.iter().all(|trace| trace.records().findings.is_empty()) {
            output::warn(
                "the trace for --guard-from has no finding, so nothing is guarded; --guard guards every block",
            );
        }
    }
    let signals = signals::Signals::take_over();
    let program = Path::new(&arguments.command[0]);
    let preload = preload_list(&lib_path::unpack()?);
    // Without any usable folder the library warns, and the checks carry on.
    let chosen = folder::choose(options.output.as_deref().map(path), program);
    let may_lack_room = chosen.is_err() || getrlimit(Resource::Fsize).current.is_some();
    let (Ok(folder) | Err(folder)) = chosen;
    let collector = Collector::new(&folder);
    let chosen_folder = folder::Watch::new(&folder);
    // A sandbox may forbid sockets, which leaves the traces as the only road.
    let alarm = Alarm::new().ok();
    // This removes only an empty folder.
    let tidy_up = || options.output.is_none().then(|| std::fs::remove_dir(&folder).ok());

    let mut command = Command::new(program);
    command.args(&arguments.command[1..]).envs(variables).env("CUTRACE_OUTPUT", &folder).env("LD_PRELOAD", preload);
    command.env(COLLECTOR_VARIABLE, collector.token().to_string());
    command.env(ALARM_VARIABLE, alarm.as_ref().map(Alarm::variable).unwrap_or_default());
    let (pid, ended) = signals.spawn(&mut command).map_err(|error| {
        tidy_up();
        program::start_failure(program, &error)
    })?;
    // A live trace is safer with a descriptor. The program has kept its own limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();

    let (running, news) = collector.start().context("cannot start the collector's threads")?;
    let listening = alarm.as_ref().map(Alarm::listen).transpose().context("cannot start the collector's threads")?;
    let mut messages = listening.unwrap_or_else(never);
    let mut reporter = Reporter::new(pid, &folder, suppressions, search, arguments.all_frames);
    let status = loop {
        let patience = reporter.print_new();
        select_biased! {
            recv(ended) -> status => break status?.context("cannot wait for the program")?,
            recv(news) -> news => reporter.hear(news.context("the collector has stopped")?),
            recv(messages) -> message => match message {
                Ok(message) => reporter.hear_alarm(&message),
                Err(_) => messages = never(),
            },
            default(patience) => {}
        }
    };
    drop(running);
    news.iter().for_each(|news| reporter.hear(news));
    if alarm.is_some_and(|alarm| alarm.close().is_ok()) {
        while let Ok(message) = messages.recv_timeout(ALARM_PATIENCE) {
            reporter.hear_alarm(&message);
        }
    }
    let was_folder_removed = chosen_folder.was_removed();
    let (report, has_findings) = reporter.finish(&folder, was_folder_removed, status);
    tidy_up();
    if has_findings {
        return Ok(super::status(true));
    }
    if report.is_incomplete() && status.success() {
        anyhow::bail!("not every trace could be read, so the run does not count as clean");
    }
    let is_recorded = report.processes.iter().any(|process| process.pid == pid);
    if !is_recorded && !report.is_incomplete() {
        explain_absence(&report, program, status, Absence { may_lack_room, was_folder_removed })?;
    }
    Ok(signals::end_like(status))
}

/// The library first, and then whatever else the user preloads.
pub(super) fn preload_list(library: &Path) -> OsString {
    let existing = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let is_other = |entry: &&[u8]| path(entry).file_name().is_some_and(|name| name != lib_path::FILE_NAME);
    let others = existing.as_bytes().split(|byte| b": ".contains(byte)).filter(is_other);
    OsString::from_vec([library.as_os_str().as_bytes()].into_iter().chain(others).collect::<Vec<_>>().join(&b':'))
}

/// What may be why the program itself has no trace.
struct Absence {
    may_lack_room: bool,
    was_folder_removed: bool,
}

/// A run that checked nothing must not pass for a clean one.
fn explain_absence(report: &Report, program: &Path, status: ExitStatus, absence: Absence) -> anyhow::Result<()> {
    let name = program.display();
    match (program::preload_obstacle(program), report.processes.is_empty()) {
        (Some(obstacle), true) => anyhow::bail!("{name} was not checked: {obstacle}"),
        (Some(obstacle), false) => output::warn(format!("only what {name} started was checked: {obstacle}")),
        (None, _) if absence.was_folder_removed && status.success() => {
            anyhow::bail!("the trace of {name} was removed before it could be read")
        }
        // The library has said why it has no trace.
        (None, true) if absence.may_lack_room => {
            output::say("note", "nothing could be recorded, and no finding was reported")
        }
        (None, true) if status.success() => {
            anyhow::bail!("{name} left no trace, so the library did not load; is it built for another libc?")
        }
        (None, _) => {
            output::warn(format!("{name} left no trace of its own; it may have ended before the library started"))
        }
    }
    Ok(())
}
