//! `cutrace check`.

use std::process::ExitCode;

use anyhow::{bail, ensure};
use cutrace_reader::live::{self, Refusal};
use cutrace_reader::text::printable;
use cutrace_reader::trace::{self, Trace};

use super::{output, report};

const EXAMPLES: &str = "\
Examples:
  cutrace check traces                  Have the running processes look for damage now
  cutrace check --leaks traces          And for blocks that nothing points to
  cutrace check --format json traces    For a script

The findings go into the traces, and the report has the earlier ones too.
Exit status: 66 if a process has a finding, else 2 if one could not be checked in full, or none is running.";

/// Have running processes check their heaps now
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Also search for lost blocks, which holds all threads still for a moment
    #[arg(long)]
    leaks: bool,
    /// Only the processes with these pids
    #[arg(long, visible_alias = "pid", value_name = "PID", value_delimiter = ',')]
    process: Vec<u32>,
    #[command(flatten)]
    report: report::Arguments,
}

fn name_of(trace: &Trace) -> String {
    let command = trace.process().command.first().map_or(&[][..], Vec::as_slice);
    let program = command.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    printable(&format!("{} (pid {})", String::from_utf8_lossy(program), trace.process().pid)).to_string()
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut traces = trace::open_all(&arguments.report.traces)?.traces;
    for pid in &arguments.process {
        ensure!(traces.iter().any(|trace| trace.process().pid == *pid), "no trace is of process {pid}");
    }
    traces.retain(|trace| arguments.process.is_empty() || arguments.process.contains(&trace.process().pid));

    let (mut running, mut is_whole, mut parents) = (0, true, Vec::new());
    for trace in traces {
        let name = name_of(&trace);
        let outcome = live::check(&trace, arguments.leaks);
        if arguments.process.is_empty() && !trace.process().options.no_follow {
            parents.extend(outcome.iter().map(|checked| checked.pid));
        }
        match outcome {
            Err(Refusal::Ended) => continue,
            Err(refusal) => {
                is_whole = false;
                output::warn(format!("{name} was not checked: {refusal}"));
            }
            Ok(live::Checked { shortfall: Some(shortfall), .. }) => {
                is_whole = false;
                output::warn(format!("{name} was not checked in full: {shortfall}"));
            }
            Ok(checked) => {
                let milliseconds = checked.pause.as_secs_f64() * 1000.0;
                output::say("checked", &format!("{name}, which paused for at most {milliseconds:.1} ms"));
            }
        }
        running += 1;
    }
    for child in live::children_without_trace(&parents) {
        is_whole = false;
        output::warn(format!("pid {child} was not checked: it has done too little since its fork to have a trace"));
    }
    if running == 0 {
        bail!("no process of these traces is running here; `cutrace report` shows what they have found");
    }
    let status = report::run(arguments.report)?;
    ensure!(is_whole || status != ExitCode::SUCCESS, "not every process was checked, so these do not count as clean");
    Ok(status)
}
