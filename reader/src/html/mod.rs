//! The report as one page that needs nothing else.
//!
//! Every text goes through the template's escaping. The page's policy lets only its own style and
//! script run, by their hashes, and lets nothing be fetched.

mod charts;
mod finding;
mod flame;
mod memory;
mod picture;
mod processes;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_kernels;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::names::shortened;
use crate::report::{Process, Report};
use crate::stats::{Profile, REGIONS};
use crate::symbols::Symbolizer;
use crate::text::{counted, grouped, printable, shell_line, size};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("flame.js");

/// Writes the page. `report` and `profiles` are of the same traces.
pub fn write(out: &mut dyn Write, report: &Report, profiles: &[Profile], symbols: &Symbolizer) -> io::Result<()> {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
    );
    let name = printable(report.processes.first().map_or("?", Process::name));
    let verdict = report.verdict();
    let sections = [
        ("findings", "Findings", finding::section(report, symbols), false),
        ("memory", "Memory over time", memory::timelines(profiles), true),
        ("stacks", "Flame graph", flame::section(profiles, symbols), true),
        ("sizes", "Sizes", memory::histograms(profiles, symbols), true),
        ("processes", "Processes", Some(processes::section(report)), false),
    ];
    let shown =
        || sections.iter().filter_map(|(id, title, content, counts)| Some((id, title, content.as_ref()?, counts)));
    let gaps = memory::gaps(profiles);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) ": " (verdict) " · cutrace" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    p.muted { "cutrace report" }
                    h1 { (name) ": " span class=(if report.has_findings() || report.is_incomplete() { "bad" } else { "good" }) { (verdict) } }
                    @if let Some(first) = report.processes.first() {
                        p.muted { code { (shortened(&printable(&shell_line(&first.command)))) } }
                    }
                    (tiles(report, profiles))
                    nav { @for (id, title, ..) in shown() { a href={ "#" (id) } { (title) } } }
                }
                main {
                    @for warning in processes::warnings(report, symbols) { p.caveat { (warning) } }
                    @for (id, title, content, counts_events) in shown() {
                        section id=(id) {
                            h2 { (title) }
                            @if let Some(gaps) = gaps.as_ref().filter(|_| *counts_events) { p.caveat { (gaps) } }
                            (content)
                        }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    writeln!(out, "{}", page.into_string())
}

fn tiles(report: &Report, profiles: &[Profile]) -> Markup {
    let caveat = if profiles.iter().all(|profile| profile.gaps.is_complete()) { "" } else { " (incomplete)" };
    let memory = || profiles.iter().flat_map(|profile| &profile.memory);
    let mut tiles = Vec::new();
    for region in REGIONS {
        let peak = memory().filter(|each| each.region == region).map(|each| each.total.peak_bytes).max();
        let which = if profiles.len() > 1 { "highest " } else { "" };
        tiles.extend(peak.map(|peak| (size(peak), format!("{which}{} peak{caveat}", region.name()))));
    }
    tiles.push((grouped(memory().map(|each| each.total.allocations).sum()), format!("allocations{caveat}")));
    tiles.push((grouped(report.total(|process| process.events)), "events".into()));
    let optional =
        [(report.total(|process| process.events_lost), "events lost"), (report.suppressed.len() as u64, "suppressed")];
    tiles.extend(
        optional.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| (grouped(count), noun.into())),
    );
    tiles.push((grouped(profiles.len() as u64), if profiles.len() == 1 { "process" } else { "processes" }.into()));
    html! { .tiles { @for (figure, noun) in tiles { .card { strong { (figure) } span.muted { (noun) } } } } }
}

/// Shows the first few items, and folds the rest away.
fn folded(items: &[Markup], shown: usize, noun: &str) -> Markup {
    let (first, rest) = items.split_at(shown.min(items.len()));
    html! {
        @for item in first { (item) }
        @if !rest.is_empty() {
            details { summary { (counted(rest.len() as u64, &format!("more {noun}"))) } @for item in rest { (item) } }
        }
    }
}
