//! `cutrace report`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{input, output};

/// Explain the findings in traces
#[derive(clap::Args)]
pub struct Arguments {
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A .cutrace file, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let traces = input::open_verified(&arguments.traces)?;
    let findings: Vec<_> = traces.iter().flat_map(|trace| &trace.records().findings).collect();
    let file = arguments.output.as_deref();
    let style = if output::has_colour(file) { anstyle::Style::new().bold() } else { anstyle::Style::new() };
    output::write(file, |out| {
        findings.iter().try_for_each(|each| writeln!(out, "{style}{}{style:#}", each.finding.kind.name()))
    })?;
    Ok(super::status(!findings.is_empty()))
}
