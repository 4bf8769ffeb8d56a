//! `cutrace report`.

use std::path::PathBuf;
use std::process::ExitCode;

use cutrace_reader::html;
use cutrace_reader::replay::Replay;
use cutrace_reader::report::{Report, json, sarif, text, write_suppressions};
use cutrace_reader::trace::{self, Opened};

use super::output::Output;
use super::{analysis, input};

const EXAMPLES: &str = "\
Examples:
  cutrace report cutrace.app.41                                  Explain each bug once
  cutrace report --format sarif -o cutrace.sarif traces          For a code review tool
  cutrace report --format suppressions -o known.supp traces      Accept today's findings
  cutrace report --symbols build --sources ~/app traces          Read a trace from another machine";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Html,
    /// A rule for each finding, for use with --suppress
    Suppressions,
}

/// Explain the findings in traces
#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    output: Output<Format>,
    /// Findings to count but not to fail on; may be repeated [default: the file given when recording]
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// Show every frame, also those of standard libraries, interpreters and frameworks
    #[arg(long)]
    all_frames: bool,
    /// A .cutrace file, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    pub traces: Vec<PathBuf>,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Opened { mut traces, skipped } = trace::open_all(&arguments.traces)?;
    input::verify(&mut traces);
    let symbolizer = &arguments.symbols.symbolizer(&traces)?.showing_all_frames(arguments.all_frames);
    let mut report =
        Report::with_suppressions(&traces, symbolizer, &input::suppressions(&arguments.suppress, &traces)?);
    report.unreadable = skipped.iter().map(ToString::to_string).collect();
    let output = &arguments.output;
    output.write(|out| match output.format {
        Format::Text => text::Printer { out, symbolizer, colour: output.has_colour() }.report(&report),
        Format::Json => json::write(&report, out),
        Format::Sarif => sarif::write(&report, &std::env::current_dir()?, out),
        Format::Html => html::write(out, &report, &analysis::profiles(Replay::new(&traces)), symbolizer),
        Format::Suppressions => write_suppressions(&report, out),
    })?;
    if !matches!(output.format, Format::Text) || !output.is_stdout() {
        skipped.iter().for_each(super::output::warn);
    }
    if report.is_incomplete() && !report.has_findings() {
        anyhow::bail!("not every trace could be read in full, so these do not count as clean");
    }
    Ok(super::status(report.has_findings()))
}
