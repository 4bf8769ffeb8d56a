//! `cutrace report`.

use std::path::PathBuf;
use std::process::ExitCode;

use cutrace_reader::html;
use cutrace_reader::replay::Replay;
use cutrace_reader::report::{Report, json, sarif, text, write_suppressions};

use super::{analysis, input, output};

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
    Suppressions,
}

/// Explain the findings in traces
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// What to write; `suppressions` gives a rule for each finding, for use with --suppress
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Findings to count but not to fail on; may be repeated [default: the file given when recording]
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// A .cutrace file, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let traces = input::open_verified(&arguments.traces)?;
    let symbolizer = &arguments.symbols.symbolizer(&traces)?;
    let report = Report::with_suppressions(&traces, symbolizer, &input::suppressions(&arguments.suppress, &traces)?);
    let file = arguments.output.as_deref();
    output::write(file, |out| match arguments.format {
        Format::Text => text::Printer { out, symbolizer, colour: output::has_colour(file) }.report(&report),
        Format::Json => json::write(&report, out),
        Format::Sarif => sarif::write(&report, &std::env::current_dir()?, out),
        Format::Html => html::write(out, &report, &analysis::profiles(Replay::new(&traces)), symbolizer),
        Format::Suppressions => write_suppressions(&report, out),
    })?;
    Ok(super::status(report.has_findings()))
}
