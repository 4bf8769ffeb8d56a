//! The processes, each under the one that started it.

use maud::{Markup, html};

use super::memory::{self, Featured};
use super::standing::Standing;
use super::{finding, list};
use crate::names::seconds;
use crate::report::{Process, Report, tree};
use crate::stats::Profile;
use crate::text::{counted, grouped, printable, shell_line, size};

/// Deeper processes are indented as far as this.
const MAX_INDENT: usize = 6;
/// The group after those of [`Standing::TROUBLES`].
const WITH_FINDINGS: usize = Standing::TROUBLES.len();
const WHY_NO_STATUS: &str = "Its trace just stops. It was killed without warning, as by SIGKILL or for lack of \
    memory; or it was still running; or it became a program that is not traced.";

pub fn id(index: usize) -> String {
    format!("process-{}", index + 1)
}

/// `solver (pid 41, rank 2)`.
pub fn title(process: &Process) -> String {
    let rank = process.rank.map_or(String::new(), |rank| format!(", rank {rank}"));
    format!("{} (pid {}{rank})", printable(process.name()), process.pid)
}

/// What the page knows of one process.
struct Entry<'a> {
    index: usize,
    depth: usize,
    standing: Standing,
    /// Indices into the report's findings.
    findings: &'a [usize],
    profile: Option<&'a Profile<'a>>,
    has_chart: bool,
}

pub fn section(report: &Report, standings: &[Standing], profiles: &[Profile], featured: &[Featured]) -> Markup {
    let mut findings = vec![Vec::new(); report.processes.len()];
    for (index, finding) in report.findings.iter().enumerate() {
        finding.occurrences.iter().for_each(|occurrence| findings[occurrence.process].push(index));
    }
    let count = |trouble| standings.iter().filter(|standing| **standing == trouble).count();
    let mut groups = Standing::TROUBLES.map(|(trouble, name, _)| (name, count(trouble))).to_vec();
    groups.push(("with findings", findings.iter().filter(|own| !own.is_empty()).count()));
    let item = |(index, depth): (usize, usize)| {
        let has_chart = featured.iter().any(|each| each.index == index && !each.regions.is_empty());
        let (standing, profile) = (standings[index], profiles.get(index));
        Entry { index, depth, standing, findings: &findings[index], profile, has_chart }.item(report)
    };
    list::list("process", &groups, &Vec::from_iter(tree(&report.processes).into_iter().map(item)))
}

impl Entry<'_> {
    fn item(&self, report: &Report) -> Markup {
        let process = &report.processes[self.index];
        let mut groups = Vec::from_iter(self.standing.trouble().map(|group| group.to_string()));
        if !self.findings.is_empty() {
            groups.push(WITH_FINDINGS.to_string());
        }
        let fate = process.fate().unwrap_or_default();
        html! {
            details.item.process id=(id(self.index)) data-groups=(groups.join(" ")) data-indent=(self.depth.min(MAX_INDENT)) open[report.processes.len() == 1] {
                summary {
                    code.command { (printable(&shell_line(&process.command))) }
                    span.aside {
                        @if process.findings > 0 { span.badge { (counted(process.findings, "finding")) } " " }
                        @match self.standing {
                            Standing::Killed => span.badge { (fate) },
                            Standing::Failed => span.badge.warn { (fate) },
                            Standing::Unknown => span.badge.warn { "killed or still running" },
                            Standing::Succeeded => { (fate) " ·" },
                            Standing::Became(next) => { "became " (printable(report.processes[next].name())) " ·" },
                        }
                        " pid " (process.pid)
                        @if let Some(rank) = process.rank { " · rank " (rank) " on " (printable(&process.host)) }
                    }
                }
                (list::body(self.index, self.facts(report)))
            }
        }
    }

    fn facts(&self, report: &Report) -> Markup {
        let process = &report.processes[self.index];
        let link = |index: usize| html! { a href={ "#" (id(index)) } { (title(&report.processes[index])) } };
        let to_finding = |index: &usize| (finding::id(*index), finding::title(*index, &report.findings[*index]));
        let findings: Vec<_> = self.findings.iter().map(to_finding).collect();
        html! {
            dl {
                @if !findings.is_empty() { dt { "findings" } dd { (list::links("findings", "finding", &title(process), &findings)) } }
                @if self.standing == Standing::Unknown { dt { "end" } dd { (WHY_NO_STATUS) } }
                @if let Standing::Became(next) = self.standing { dt { "became" } dd { (link(next)) } }
                @if let Some(parent) = process.started_by { dt { "started by" } dd { (link(parent)) } }
                @for memory in self.profile.iter().flat_map(|profile| &profile.memory) {
                    @let peak = format!("peak {} at {}", size(memory.total.peak_bytes), seconds(memory.peak_micros));
                    dt { (memory.region.name()) }
                    dd { @if self.has_chart { a href={ "#" (memory::id(self.index)) } { (peak) } } @else { (peak) } }
                }
                dt { "events" }
                dd { (grouped(process.events)) @if process.events_lost > 0 { ", and " (grouped(process.events_lost)) " lost" } }
                dt { "trace" }
                dd { code { (printable(&process.trace.to_string_lossy())) } }
            }
        }
    }
}
