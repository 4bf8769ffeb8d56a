//! The process tree, and the warnings about what was checked.

use maud::{Markup, html};

use crate::names::shortened;
use crate::report::text::Printer;
use crate::report::{Process, Report, tree};
use crate::symbols::Symbolizer;
use crate::text::{counted, grouped, lossy, printable, shell_line};

/// Deeper processes are shown at this depth.
const MAX_DEPTH: usize = 24;

/// The text report's warnings.
pub fn warnings(report: &Report, symbolizer: &Symbolizer) -> Vec<String> {
    let mut text = Vec::new();
    Printer { out: &mut text, symbolizer, colour: false }.warnings(report).ok();
    lossy(&text).lines().map(Into::into).collect()
}

pub fn section(report: &Report) -> Markup {
    let order: Vec<_> = tree(&report.processes)
        .into_iter()
        .map(|(index, depth)| (&report.processes[index], depth.min(MAX_DEPTH)))
        .collect();
    html! { .card { ul.tree { (branches(&order)) } } }
}

/// `order` has processes of its first one's depth, each followed by its descendants.
fn branches(order: &[(&Process, usize)]) -> Markup {
    html! {
        @for branch in order.chunk_by(|_, next| next.1 > order[0].1) {
            li { (line(branch[0].0)) @if branch.len() > 1 { ul { (branches(&branch[1..])) } } }
        }
    }
}

fn line(process: &Process) -> Markup {
    let facts = [
        Some(format!("pid {}", process.pid)),
        process.rank.map(|rank| format!("rank {rank} on {}", process.host)),
        Some(counted(process.events, "event")),
        (process.events_lost > 0).then(|| format!("{} more lost", grouped(process.events_lost))),
        process.fate(),
    ];
    html! {
        @if process.findings > 0 { span.badge { (counted(process.findings, "finding")) } }
        code { (printable(&shortened(&shell_line(&process.command)))) } " "
        span.muted { (printable(&facts.into_iter().flatten().collect::<Vec<_>>().join(" · "))) }
    }
}
