//! `cutrace run`: starts a program with the library preloaded, collects its traces and reports.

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
use cutrace_format::options::COLLECTOR_VARIABLE;
use cutrace_reader::collect::Collector;
use cutrace_reader::report::Report;
use cutrace_reader::text::path;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{input, lib_path, output};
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
    let folder = folder::choose(options.output.as_deref().map(path), program)?;
    let collector = Collector::new(&folder).with_context(|| format!("cannot list {}", folder.display()))?;
    // This removes only an empty folder.
    let tidy_up = || options.output.is_none().then(|| std::fs::remove_dir(&folder).ok());

    let mut command = Command::new(program);
    command.args(&arguments.command[1..]).envs(variables).env("CUTRACE_OUTPUT", &folder).env("LD_PRELOAD", preload);
    command.env(COLLECTOR_VARIABLE, collector.token().to_string());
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
    let (report, has_findings) = reporter.finish(&folder, status);
    tidy_up();
    if has_findings {
        return Ok(super::status(true));
    }
    confirm_loaded(&report, program, pid, status)?;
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
fn confirm_loaded(report: &Report, program: &Path, pid: u32, status: ExitStatus) -> anyhow::Result<()> {
    if report.processes.iter().any(|process| process.pid == pid) {
        return Ok(());
    }
    let name = program.display();
    let is_limited = getrlimit(Resource::Fsize).current.is_some();
    match (program::preload_obstacle(program), report.processes.is_empty()) {
        (Some(obstacle), true) => anyhow::bail!("{name} was not checked: {obstacle}"),
        (Some(obstacle), false) => output::warn(format!("only what {name} started was checked: {obstacle}")),
        // Under a file-size limit the library has said that it has no trace, and has printed its findings itself.
        (None, true) if is_limited => {
            output::say("note", "nothing was recorded, so findings do not change the exit status")
        }
        (None, true) if status.success() => anyhow::bail!(
            "{name} left no trace, so the library did not load; is it run by a static interpreter, or built for another libc?"
        ),
        (None, _) => {
            output::warn(format!("{name} left no trace of its own; it may have ended before the library started"))
        }
    }
    Ok(())
}
