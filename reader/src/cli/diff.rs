//! `cutrace diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use cutrace_reader::diff::{Diff, Run};
use cutrace_reader::replay::Replay;
use cutrace_reader::report::Report;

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
    /// The earlier run: a .cutrace file, or a folder of them
    old: PathBuf,
    /// The later run
    new: PathBuf,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let read = |place| -> anyhow::Result<_> {
        let traces = input::open(std::slice::from_ref(place))?;
        let symbolizer = arguments.symbols.symbolizer(&traces)?;
        let report =
            Report::with_suppressions(&traces, &symbolizer, &input::suppressions(&arguments.suppress, &traces)?);
        Ok((traces, symbolizer, report))
    };
    let sides = [read(&arguments.old)?, read(&arguments.new)?];
    let profiles = sides.each_ref().map(|(traces, ..)| analysis::profiles(Replay::new(traces)));
    let [old, new] =
        [0, 1].map(|side| Run { report: &sides[side].2, profiles: &profiles[side], symbols: &sides[side].1 });
    let diff = Diff::new(old, new, arguments.top);
    let output = &arguments.output;
    output.write(|out| match output.format {
        Format::Text => diff.write_text(out, output.has_colour()),
        Format::Json => diff.write_json(out),
    })?;
    sides.iter().for_each(|(_, symbolizer, _)| output::warn_of_missing(symbolizer));
    Ok(super::status(!diff.new.is_empty()))
}
