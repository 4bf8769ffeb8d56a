//! What the reading subcommands take: traces, and where to find their symbols.

use std::path::PathBuf;

use anyhow::Context;
use cutrace_reader::report::{SuppressionError, Suppressions};
use cutrace_reader::symbols::{Search, Symbolizer};
use cutrace_reader::trace::{self, Trace};

use super::output;

/// Opens traces, and warns of the files that were left out.
pub fn open(places: &[PathBuf]) -> anyhow::Result<Vec<Trace>> {
    let opened = trace::open_all(places)?;
    opened.skipped.iter().for_each(output::warn);
    Ok(opened.traces)
}

/// Checks all their events, so that the counts of events and the damage are exact.
pub fn verify(traces: &mut [Trace]) {
    let progress = output::progress("checking", traces.iter().map(Trace::events).sum());
    for trace in traces {
        trace.verify();
        progress.inc(trace.events());
    }
}

/// Where to find binaries and sources that are not where they were recorded.
#[derive(clap::Args)]
#[command(next_help_heading = "Finding symbols")]
pub struct SymbolArguments {
    /// A binary or debug file, or a folder or system root that holds them; may be repeated
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
    /// A folder that holds the source files; may be repeated
    #[arg(long, value_name = "DIR")]
    sources: Vec<PathBuf>,
}

impl SymbolArguments {
    pub fn search(&self) -> anyhow::Result<Search> {
        for (flag, paths) in [("--symbols", &self.symbols), ("--sources", &self.sources)] {
            for path in paths {
                path.metadata().with_context(|| format!("cannot use {flag} {}", path.display()))?;
            }
        }
        if let Some(file) = self.sources.iter().find(|path| !path.is_dir()) {
            anyhow::bail!("--sources takes a folder; name the one that holds {}", file.display());
        }
        Ok(Search { symbols: self.symbols.clone(), sources: self.sources.clone(), download: true })
    }

    pub fn symbolizer(&self, traces: &[Trace]) -> anyhow::Result<Symbolizer> {
        Ok(Symbolizer::new(self.search()?, traces))
    }
}

/// The rules in `files`, or without any, those that the traces were recorded with.
pub fn suppressions(files: &[PathBuf], traces: &[Trace]) -> anyhow::Result<Suppressions> {
    let mut suppressions = Suppressions::default();
    files.iter().try_for_each(|file| suppressions.add_file(file))?;
    let mut tried = std::collections::HashSet::new();
    for trace in traces.iter().filter(|trace| files.is_empty() && tried.insert(&trace.process().options.suppress)) {
        match suppressions.add_recorded(trace) {
            Err(error @ SuppressionError::Unreadable { .. }) => {
                output::warn(format!("{error}; name a copy with --suppress"))
            }
            other => other?,
        }
    }
    Ok(suppressions)
}
