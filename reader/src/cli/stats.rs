//! `cutrace stats`.

use std::process::ExitCode;

use anyhow::ensure;
use cutrace_reader::stats::{Growth, Stats, Time};

use super::analysis::{self, Format, Memory, Selection};
use super::output::{self, Output};

const EXAMPLES: &str = "\
Examples:
  cutrace stats traces                           Who holds the memory, and in which sizes it moves
  cutrace stats --top 20 --process 41 traces     More of one process
  cutrace stats --from 1m --to 10m traces        What grew between two moments
  cutrace stats --from -5m traces                What grew in the last five minutes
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
    /// Show what grew since this time: 90 or 1.5h after a process's start, or -5m before its end [default: start]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<Time>,
    /// Show what grew until this time [default: end]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<Time>,
    /// Only this kind of memory
    #[arg(long, value_enum, ignore_case = true)]
    region: Option<Memory>,
    /// Show every frame, also those of standard libraries, interpreters and frameworks
    #[arg(long)]
    all_frames: bool,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    if arguments.from.is_some() || arguments.to.is_some() {
        return show_growth(&arguments);
    }
    let (traces, symbolizer) = arguments.selection.open()?;
    let symbolizer = symbolizer.showing_all_frames(arguments.all_frames);
    let stats = |top| {
        let profiles = symbolizer.load_during(&traces, || analysis::profiles(arguments.selection.replay(&traces)));
        let mut stats = Stats::new(&profiles, &symbolizer, arguments.top.unwrap_or(top));
        if let Some(region) = arguments.region.map(Memory::region) {
            for process in &mut stats.processes {
                process.memory.retain(|each| each.region == region.name());
                process.out_of_memory.take_if(|shortage| shortage.region != region.name());
            }
        }
        stats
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

fn show_growth(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let (from, to) = (arguments.from.unwrap_or(Time::SinceStart(0)), arguments.to.unwrap_or(Time::BeforeEnd(0)));
    ensure!(!from.is_surely_after(to), "--from must not be after --to");
    let (traces, symbolizer) = arguments.selection.open()?;
    let growth = |top| {
        let replay = analysis::with_bar(arguments.selection.replay(&traces));
        let mut growth = Growth::new(&replay, [from, to], &symbolizer, arguments.top.unwrap_or(top));
        if let Some(memory) = arguments.region {
            growth.keep_region(memory.region());
        }
        growth
    };
    let output = &arguments.output;
    output.write(|out| match output.format {
        Format::Text => growth(5).write_text(out, output.has_colour()),
        Format::Json => growth(100).write_json(out),
    })?;
    output::warn_of_missing(&symbolizer);
    Ok(ExitCode::SUCCESS)
}
