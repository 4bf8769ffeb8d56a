//! A card for each of the processes that matter most: each kind of memory over time, and who holds it.

use std::cmp::Reverse;

use cutrace_format::finding::Region;
use maud::{Markup, html};

use super::functions::{Functions, Tree};
use super::ranking::ranking;
use super::{chart, finding, folded, processes};
use crate::names::seconds;
use crate::report::Report;
use crate::stats::{MemoryProfile, Profile, REGIONS};
use crate::text::{counted, printable, size};

/// Only this many processes get a card and a flame graph, and have their call sites looked at.
const MAX_PROCESSES: usize = 32;
const OPEN_CARDS: usize = 2;
/// More findings than this would hide the chart that they mark.
const MAX_MARKS: usize = 50;
const MAX_NAMED_MARKS: usize = 6;

pub fn id(process: usize) -> String {
    format!("memory-{}", process + 1)
}

/// Why the figures may be off, if they may.
pub fn gaps(profiles: &[Profile]) -> Option<String> {
    let mut reasons = profiles.iter().filter_map(|profile| Some((profile.trace.process().pid, profile.gaps.reason()?)));
    let ((pid, reason), others) = (reasons.next()?, reasons.count() as u64);
    let others =
        if others > 0 { format!(" So are those of {}.", counted(others, "other process")) } else { String::new() };
    Some(format!("The figures of process {pid} are incomplete: {reason}.{others}"))
}

/// The index of the first process with the highest peak in one kind of memory, and its use of that.
pub fn highest<'a>(profiles: &'a [Profile], region: Region) -> Option<(usize, &'a MemoryProfile)> {
    let all = profiles.iter().enumerate().flat_map(|(index, each)| each.memory.iter().map(move |used| (index, used)));
    all.filter(|(_, used)| used.region == region).min_by_key(|(_, used)| Reverse(used.total.peak_bytes))
}

/// A process that the page shows in full.
pub struct Featured<'a> {
    /// Among the report's processes, and among the profiles.
    pub index: usize,
    pub title: String,
    pub profile: &'a Profile<'a>,
    pub regions: Vec<(&'a MemoryProfile, Tree)>,
}

impl<'a> Featured<'a> {
    /// Those with the highest peak of some kind, then those with findings, then those with most memory.
    pub fn choose(report: &Report, profiles: &'a [Profile<'a>], functions: &mut Functions) -> Vec<Self> {
        let record_holders = REGIONS.map(|region| highest(profiles, region).map(|(index, _)| index));
        let all = profiles.iter().zip(&report.processes).enumerate();
        let mut ranked: Vec<_> = all.filter(|(_, (profile, _))| profile.events > 0).collect();
        ranked.sort_by_key(|(index, (profile, process))| {
            let peak = profile.memory.iter().map(|memory| memory.total.peak_bytes).max();
            Reverse((record_holders.contains(&Some(*index)), process.findings > 0, peak))
        });
        let mut featured = Vec::new();
        for (index, (profile, process)) in ranked.into_iter().take(MAX_PROCESSES) {
            let mut regions: Vec<_> = profile.memory.iter().map(|memory| (memory, Tree::new())).collect();
            regions.iter_mut().for_each(|(memory, tree)| functions.add(tree, 0, profile, memory.region));
            featured.push(Self { index, title: processes::title(process), profile, regions });
        }
        featured
    }

    fn card(&self, report: &Report, functions: &Functions) -> Markup {
        // A merged finding keeps only its first time.
        let is_first_here = |index: &usize| report.findings[*index].occurrences[0].process == self.index;
        let findings: Vec<_> = (0..report.findings.len()).filter(is_first_here).collect();
        let micros = |index: &usize| report.findings[*index].recorded.micros;
        let moments: Vec<_> = findings.iter().take(MAX_MARKS).map(micros).collect();
        let at_least = if self.profile.gaps.is_recounted() { "of at least " } else { "" };
        html! {
            .card id=(id(self.index)) {
                h3 { a href={ "#" (processes::id(self.index)) } { (self.title) } }
                @if !findings.is_empty() {
                    p.legend {
                        span.bad { "┆ first seen here:" }
                        @for index in findings.iter().take(MAX_NAMED_MARKS) {
                            a href={ "#" (finding::id(*index)) } {
                                "#" (index + 1) " " (printable(report.findings[*index].kind_name())) " at " (seconds(micros(index)))
                            }
                        }
                        @if findings.len() > MAX_NAMED_MARKS { span.muted { "and " (findings.len() - MAX_NAMED_MARKS) " more" } }
                    }
                }
                @for (memory, tree) in &self.regions {
                    @let region = memory.region.name();
                    .region {
                        p.legend {
                            b class=(region) { "■ " (region) }
                            span { "peak " (at_least) (size(memory.total.peak_bytes)) " at " (seconds(memory.peak_micros)) }
                            span { (size(memory.total.live_bytes)) " at the end" }
                            a.scripted href="#stacks" data-process=(self.index) data-region=(region) { "Flame graph" }
                        }
                        (chart::timeline(self.profile, memory, &moments))
                        (ranking(tree, &memory.total, functions))
                    }
                }
            }
        }
    }
}

pub fn section(report: &Report, profiles: &[Profile], featured: &[Featured], functions: &Functions) -> Option<Markup> {
    let with_memory = featured.iter().filter(|each| !each.regions.is_empty());
    let cards: Vec<_> = with_memory.map(|each| each.card(report, functions)).collect();
    let others = profiles.iter().filter(|profile| !profile.memory.is_empty()).count() - cards.len();
    if cards.is_empty() && gaps(profiles).is_none() {
        return None;
    }
    Some(html! {
        @if !cards.is_empty() {
            p.muted { "Times count from each process's start. A block counts for the innermost function on its stack that is no library's and no allocator." }
        }
        (folded(&cards, OPEN_CARDS, "process"))
        @if others > 0 {
            p.muted { "Not drawn: " (counted(others as u64, "process")) ". " code { "cutrace stats --process PID" } " has any of them." }
        }
    })
}
