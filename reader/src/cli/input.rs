//! What the reading subcommands take: traces, and where to find their symbols.

use std::path::PathBuf;

use cutrace_reader::trace::{self, Trace};

use super::output;

/// Opens traces, and warns of the files that were left out.
pub fn open(places: &[PathBuf]) -> anyhow::Result<Vec<Trace>> {
    let opened = trace::open_all(places)?;
    opened.skipped.iter().for_each(output::warn);
    Ok(opened.traces)
}

/// Opens traces and checks all their events, so that the counts of events and the damage are exact.
pub fn open_verified(places: &[PathBuf]) -> anyhow::Result<Vec<Trace>> {
    let mut traces = open(places)?;
    let progress = output::progress("checking", traces.iter().map(Trace::events).sum());
    for trace in &mut traces {
        trace.verify();
        progress.inc(trace.events());
    }
    Ok(traces)
}
