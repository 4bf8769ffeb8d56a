//! `cutrace diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use cutrace_reader::diff::{Diff, Run};
use cutrace_reader::replay::Replay;
use cutrace_reader::report::Report;
use cutrace_reader::stats::Profile;
use cutrace_reader::symbols::Symbolizer;
use cutrace_reader::trace::Trace;

use super::analysis::{self, Format};
use super::input;
use super::output::{self, Output};

const EXAMPLES: &str = "\
Examples:
  cutrace pack --with-symbols before     Store the old symbols, before a rebuild replaces the binary
  cutrace diff before after              New and fixed findings, and the stacks whose memory changed

Exit status: 66 if NEW has a finding that OLD has not.";

/// Compare the findings and the memory of two runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    output: Output<Format>,
    /// How many stacks to show for each of the peak, the end and the number of allocations
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    /// Findings to leave out of both runs; may be repeated [default: the file given when recording]
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    /// Show every frame, also those of standard libraries, interpreters and frameworks
    #[arg(long)]
    all_frames: bool,
    /// The earlier run: a .cutrace file, or a folder of them
    old: PathBuf,
    /// The later run
    new: PathBuf,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

/// What is read of one run before its events.
struct Recording {
    traces: Vec<Trace>,
    symbols: Symbolizer,
    report: Report,
}

impl Recording {
    fn open(path: &PathBuf, arguments: &Arguments) -> anyhow::Result<Self> {
        let traces = input::open(std::slice::from_ref(path))?;
        let symbols = arguments.symbols.symbolizer(&traces)?.showing_all_frames(arguments.all_frames);
        let suppressions = input::suppressions(&arguments.suppress, &traces)?;
        let report = Report::with_suppressions(&traces, &symbols, &suppressions);
        Ok(Self { traces, symbols, report })
    }

    fn with<'a>(&'a self, profiles: &'a [Profile<'a>]) -> Run<'a> {
        Run { report: &self.report, profiles, symbols: &self.symbols }
    }
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let old = Recording::open(&arguments.old, &arguments)?;
    let new = Recording::open(&arguments.new, &arguments)?;
    let old_profiles = analysis::profiles(Replay::new(&old.traces));
    let new_profiles = analysis::profiles(Replay::new(&new.traces));
    let diff = Diff::new(old.with(&old_profiles), new.with(&new_profiles), arguments.top);
    let output = &arguments.output;
    output.write(|out| match output.format {
        Format::Text => diff.write_text(out, output.has_colour()),
        Format::Json => diff.write_json(out),
    })?;
    output::warn_of_missing(&old.symbols);
    output::warn_of_missing(&new.symbols);
    Ok(super::status(!diff.new.is_empty()))
}
