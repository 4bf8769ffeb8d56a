//! The top of the page: the verdict, what qualifies it, and the main figures.

use maud::{Markup, html};

use super::standing::Standing;
use super::{memory, processes};
use crate::names::{seconds, shortened};
use crate::report::Report;
use crate::stats::{Profile, REGIONS};
use crate::text::{counted, grouped, printable, shell_line, size};

/// What qualifies the verdict.
pub struct Alerts<'a> {
    pub standings: &'a [Standing],
    /// The processes that were refused memory.
    pub shortages: usize,
    pub warnings: usize,
}

pub fn header(name: &str, report: &Report, profiles: &[Profile], alerts: &Alerts) -> Markup {
    let Alerts { standings, shortages, warnings } = *alerts;
    let has_trouble = standings.iter().any(|standing| standing.trouble().is_some());
    let has_caveats = report.processes.iter().any(|process| !process.caveats.is_empty());
    let tone = if report.has_findings() || report.is_incomplete() {
        "bad"
    } else if has_trouble || has_caveats {
        "warn"
    } else {
        "good"
    };
    html! {
        header {
            p.muted { "cutrace report" }
            h1 { (name) ": " span class=(tone) { (report.verdict()) } }
            @if let Some(first) = report.processes.first() {
                @let command = shell_line(&first.command);
                p.muted {
                    code { (printable(&shortened(&command))) }
                    @if shortened(&command) != command { " " a href={ "#" (processes::id(0)) } { "Whole command" } }
                }
            }
            .alerts {
                @for (group, (trouble, _, words)) in Standing::TROUBLES.iter().enumerate() {
                    @let count = standings.iter().filter(|standing| *standing == trouble).count() as u64;
                    @if count > 0 { a.caveat href="#processes" data-group=(group) { (counted(count, "process")) " " (words) } }
                }
                @if shortages > 0 { a.caveat href="#memory" { (counted(shortages as u64, "process")) " ran out of memory" } }
                @if warnings > 0 { a.caveat href="#checked" { (counted(warnings as u64, "warning")) } }
            }
            (tiles(report, profiles))
        }
    }
}

fn tiles(report: &Report, profiles: &[Profile]) -> Markup {
    let caveat = if profiles.iter().all(|profile| profile.gaps.is_complete()) { "" } else { " (incomplete)" };
    let mut tiles = Vec::new();
    for region in REGIONS {
        let Some((index, memory)) = memory::highest(profiles, region) else { continue };
        let whose = match profiles.len() {
            1 => format!("at {}", seconds(memory.peak_micros)),
            _ => format!("highest in pid {}", profiles[index].trace.process().pid),
        };
        tiles.push((size(memory.total.peak_bytes), format!("{} peak, {whose}{caveat}", region.name())));
    }
    let allocations = profiles.iter().flat_map(|profile| &profile.memory).map(|each| each.total.allocations).sum();
    tiles.push((grouped(allocations), format!("allocations{caveat}")));
    tiles.push((grouped(report.total(|process| process.events)), "events".into()));
    let optional =
        [(report.total(|process| process.events_lost), "events lost"), (report.suppressed.len() as u64, "suppressed")];
    tiles.extend(
        optional.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| (grouped(count), noun.into())),
    );
    let processes = report.processes.len() as u64;
    tiles.push((grouped(processes), if processes == 1 { "process" } else { "processes" }.into()));
    html! { .tiles { @for (figure, noun) in tiles { .card { strong { (figure) } span.muted { (noun) } } } } }
}
