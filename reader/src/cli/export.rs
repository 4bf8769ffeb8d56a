//! `cutrace export`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use cutrace_reader::export::{write_folded, write_perfetto, write_pprof};
use cutrace_reader::stats::{Measure, Profile};

use super::analysis::{self, Memory, Selection};
use super::output;

const EXAMPLES: &str = "\
Examples:
  cutrace export --format perfetto -o app.pftrace traces               For Perfetto's timeline
  cutrace export --format pprof -o app.pb.gz traces                    For `pprof -top`
  cutrace export --format folded --region device -o app.folded traces  For flamegraph.pl";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Perfetto,
    Pprof,
    Folded,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Figure {
    Peak,
    Live,
    Allocations,
    Allocated,
    Temporary,
}

/// Write a run for Perfetto, pprof or a flame graph tool
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// What to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// The file to write; `-` for stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// For folded stacks: the kind of memory [default: heap]
    #[arg(long, value_enum)]
    region: Option<Memory>,
    /// For folded stacks: the figure on each line [default: peak]
    #[arg(long, value_enum)]
    measure: Option<Figure>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    ensure!(
        arguments.format == Format::Folded || (arguments.region.is_none() && arguments.measure.is_none()),
        "--region and --measure are for --format folded; the other formats hold them all"
    );
    ensure!(
        arguments.format == Format::Folded
            || !(output::names_stdout(&arguments.output) && std::io::stdout().is_terminal()),
        "this format is binary, and stdout is a terminal; name a file with -o"
    );
    let region = arguments.region.unwrap_or(Memory::Heap).region();
    let measure = match arguments.measure.unwrap_or(Figure::Peak) {
        Figure::Peak => Measure::Peak,
        Figure::Live => Measure::Live,
        Figure::Allocations => Measure::Allocations,
        Figure::Allocated => Measure::Allocated,
        Figure::Temporary => Measure::Temporary,
    };
    let (traces, symbolizer) = arguments.selection.open()?;
    let replay = arguments.selection.replay(&traces);
    output::write(Some(&arguments.output), |out| match arguments.format {
        Format::Perfetto => write_perfetto(out, &analysis::with_bar(replay), &symbolizer),
        Format::Pprof => write_pprof(out, &analysis::profiles(replay), &symbolizer),
        Format::Folded => {
            let profiles = analysis::profiles(replay);
            warn_of_gaps(&profiles, measure);
            write_folded(out, &profiles, &symbolizer, region, measure)
        }
    })?;
    output::warn_of_missing(&symbolizer);
    Ok(ExitCode::SUCCESS)
}

/// Folded stacks have no room for the reason.
fn warn_of_gaps(profiles: &[Profile], measure: Measure) {
    for Profile { trace, gaps, .. } in profiles {
        let is_known = measure == Measure::Live && gaps.knows_live_memory();
        if let Some(reason) = gaps.reason().filter(|_| !is_known) {
            output::warn(format!("the figures of process {} are incomplete: {reason}", trace.process().pid));
        }
    }
}
