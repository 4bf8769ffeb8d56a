//! `cutrace run`: starts a program with the library preloaded, collects its traces and reports.

mod alarm;
mod folder;
mod program;
mod reporter;
mod settings;
mod signals;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Context;
use crossbeam_channel::select_biased;
use cutrace_format::options::{ALARM_VARIABLE, COLLECTOR_VARIABLE};
use cutrace_reader::collect::Collector;
use cutrace_reader::report::Report;
use cutrace_reader::text::path;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{input, lib_path, output};
use alarm::Alarm;
use reporter::Reporter;

const EXAMPLES: &str = "\
Examples:
  cutrace run -- ./app input.dat                    Explain its memory errors as they happen
  cutrace run --on-error clamp -- ./viewer          Let a program survive \"buffer overflow detected\"
  cutrace run --guard-from cutrace.app.41 -- ./app  Find the line behind earlier damage
  cutrace run --unpool -- python train.py           Give each PyTorch tensor its own bounds
  mpirun -n 4 cutrace run -o traces -- ./solver     Record every rank into one folder

Exit status: 66 if any process had a finding, and otherwise the program's own.";

/// Run a program, and explain its memory errors
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    flags: settings::Flags,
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
    // A sandbox may forbid sockets, which matters only to a process without a trace.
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
    // Each live trace takes a descriptor. The program has kept its own limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();

    let (running, news) = collector.start().context("cannot start the collector's threads")?;
    let mut reporter = Reporter::new(pid, suppressions, search);
    let status = loop {
        let patience = reporter.print_new();
        select_biased! {
            recv(ended) -> status => break status?.context("cannot wait for the program")?,
            recv(news) -> news => reporter.hear(news.context("the collector has stopped")?),
            default(patience) => {}
        }
    };
    drop(running);
    news.iter().for_each(|news| reporter.hear(news));
    let (report, has_findings) = reporter.finish(&folder, status, alarm.and_then(|alarm| alarm.message()));
    tidy_up();
    if has_findings {
        return Ok(super::status(true));
    }
    confirm_loaded(&report, program, pid, status, may_lack_room)?;
    Ok(signals::end_like(status))
}

/// The library first, and then whatever else the user preloads.
fn preload_list(library: &Path) -> OsString {
    let existing = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let is_other = |entry: &&[u8]| path(entry).file_name().is_some_and(|name| name != lib_path::FILE_NAME);
    let others = existing.as_bytes().split(|byte| b": ".contains(byte)).filter(is_other);
    OsString::from_vec([library.as_os_str().as_bytes()].into_iter().chain(others).collect::<Vec<_>>().join(&b':'))
}

/// A run that checked nothing must not pass for a clean one.
fn confirm_loaded(
    report: &Report,
    program: &Path,
    pid: u32,
    status: ExitStatus,
    may_lack_room: bool,
) -> anyhow::Result<()> {
    if report.processes.iter().any(|process| process.pid == pid) {
        return Ok(());
    }
    let name = program.display();
    match (program::preload_obstacle(program), report.processes.is_empty()) {
        (Some(obstacle), true) => anyhow::bail!("{name} was not checked: {obstacle}"),
        (Some(obstacle), false) => output::warn(format!("only what {name} started was checked: {obstacle}")),
        // The library has said why it has no trace.
        (None, true) if may_lack_room => output::say("note", "nothing could be recorded, and no finding was reported"),
        (None, true) if status.success() => anyhow::bail!(
            "{name} left no trace, so the library did not load; is it run by a static interpreter, or built for another libc?"
        ),
        (None, _) => {
            output::warn(format!("{name} left no trace of its own; it may have ended before the library started"))
        }
    }
    Ok(())
}
