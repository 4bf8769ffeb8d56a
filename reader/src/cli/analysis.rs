//! What the subcommands that replay events share: their input, and a replay with a progress bar.

use std::path::PathBuf;

use anyhow::ensure;
use cutrace_format::finding::Region;
use cutrace_reader::replay::Replay;
use cutrace_reader::stats::Profile;
use cutrace_reader::symbols::Symbolizer;
use cutrace_reader::trace::Trace;

use super::{input, output};

/// The formats of a subcommand that writes one document.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// What `--region` picks.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Memory {
    Heap,
    Device,
    Pinned,
    Managed,
}

impl Memory {
    pub fn region(self) -> Region {
        match self {
            Self::Heap => Region::Heap,
            Self::Device => Region::Device,
            Self::Pinned => Region::Pinned,
            Self::Managed => Region::Managed,
        }
    }
}

/// Traces, which of their processes, and where to find symbols.
#[derive(clap::Args)]
pub struct Selection {
    /// Only the processes with these pids
    #[arg(long, visible_alias = "pid", value_name = "PID", value_delimiter = ',')]
    process: Vec<u32>,
    /// A .cutrace file, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    symbols: input::SymbolArguments,
}

impl Selection {
    pub fn open(&self) -> anyhow::Result<(Vec<Trace>, Symbolizer)> {
        let traces = input::open(&self.traces)?;
        for pid in &self.process {
            let is_known = traces.iter().any(|trace| trace.process().pid == *pid);
            ensure!(is_known, "no trace is of process {pid}; `cutrace report --format json` lists the processes");
        }
        let symbolizer = self.symbols.symbolizer(&traces)?;
        Ok((traces, symbolizer))
    }

    pub fn replay<'a>(&self, traces: &'a [Trace]) -> Replay<'a> {
        Replay::new(traces).only(|trace| self.process.is_empty() || self.process.contains(&trace.process().pid))
    }
}

/// Gives a replay a progress bar, which goes when the replay is dropped.
pub fn with_bar(replay: Replay) -> Replay {
    let bar = output::progress("replaying", replay.traces().map(Trace::events).sum());
    replay.with_progress(move |events| bar.inc(events))
}

pub fn profiles(replay: Replay) -> Vec<Profile> {
    with_bar(replay).profile()
}
