//! The report as one page that needs nothing else.
//!
//! Every text goes through the template's escaping. The page's policy lets only its own style and
//! script run, by their hashes, and lets nothing be fetched. All but the flame graph can be read without the script.

mod calls;
mod chart;
mod checked;
mod finding;
mod flame;
mod frames;
mod functions;
mod header;
mod list;
mod memory;
mod picture;
mod processes;
mod ranking;
mod shortages;
mod standing;
mod table;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_kernels;
#[cfg(test)]
mod tests_of_memory;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::report::{Process, Report};
use crate::stats::Profile;
use crate::symbols::Symbolizer;
use crate::text::{counted, printable};
use header::Alerts;
use memory::Featured;
use standing::Standing;

const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    include_str!("assets/page.js"),
    include_str!("assets/list.js"),
    include_str!("assets/chart.js"),
    include_str!("assets/flame.js"),
);

/// Writes the page. `report` and `profiles` are of the same traces.
pub fn write(out: &mut dyn Write, report: &Report, profiles: &[Profile], symbols: &Symbolizer) -> io::Result<()> {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
    );
    let name = printable(report.processes.first().map_or("?", Process::name));
    let standings = Standing::of_each(&report.processes);
    let mut functions = functions::Functions::new(symbols);
    let featured = Featured::choose(report, profiles, &mut functions);
    let remarks = checked::Remarks::of(report, symbols);
    let gaps = memory::gaps(profiles);
    let with_gaps = |content: Option<Markup>| {
        content.map(|content| html! { @if let Some(gaps) = &gaps { p.caveat { (gaps) } } (content) })
    };
    let shortages = shortages::cards(report, profiles, symbols);
    let memory = shortages::before(&shortages, memory::section(report, profiles, &featured, &functions));
    let sections = [
        ("findings", "Findings", finding::section(report, symbols)),
        ("checked", "Checks", Some(checked::section(&remarks, profiles))),
        ("memory", "Memory", with_gaps(memory)),
        ("stacks", "Flame graph", with_gaps(flame::section(profiles, &featured, &mut functions))),
        ("sizes", "Calls", with_gaps(calls::section(profiles, &featured, symbols))),
        ("processes", "Processes", Some(processes::section(report, &standings, profiles, &featured))),
    ];
    let shown = || sections.iter().filter_map(|(id, title, content)| Some((id, title, content.as_ref()?)));
    let alerts = Alerts { standings: &standings, shortages: shortages.len(), warnings: remarks.warnings.len() };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) ": " (report.verdict()) " · cutrace" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (header::header(&name, report, profiles, &alerts))
                nav aria-label="Sections" { div { @for (id, title, _) in shown() { a href={ "#" (id) } { (title) } } } }
                main {
                    @for (id, title, content) in shown() { section id=(id) { h2 { (title) } (content) } }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    writeln!(out, "{}", page.into_string())
}

/// Shows the first few items, and folds the rest away.
fn folded(items: &[Markup], shown: usize, noun: &str) -> Markup {
    let (first, rest) = items.split_at(shown.min(items.len()));
    html! {
        @for item in first { (item) }
        @if !rest.is_empty() {
            details.more { summary { (counted(rest.len() as u64, &format!("more {noun}"))) } @for item in rest { (item) } }
        }
    }
}
