//! `cutrace stats`.

use std::process::ExitCode;

use cutrace_reader::stats::Stats;

use super::analysis::{self, Format, Selection};
use super::output::{self, Output};

const EXAMPLES: &str = "\
Examples:
  cutrace stats traces                           Who holds the memory, and in which sizes it moves
  cutrace stats --top 20 --process 41 traces     More of one process
  cutrace stats --format json traces             For a script";

/// Show memory by stack, sizes by call, transfers and near misses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    output: Output<Format>,
    /// How many entries each ranking has [default: 5 in text, 100 in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (traces, symbolizer) = arguments.selection.open()?;
    let stats = |top| {
        let profiles = symbolizer.load_during(&traces, || analysis::profiles(arguments.selection.replay(&traces)));
        Stats::new(&profiles, &symbolizer, arguments.top.unwrap_or(top))
    };
    let output = &arguments.output;
    output.write(|out| match output.format {
        Format::Text => stats(5).write_text(out, output.has_colour()),
        Format::Json => stats(100).write_json(out),
    })?;
    output::warn_of_missing(&symbolizer);
    // Freeing every table one by one would only delay the exit.
    std::mem::forget((traces, symbolizer));
    Ok(ExitCode::SUCCESS)
}
