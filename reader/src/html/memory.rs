//! The sections that come from events: memory over time, histograms, transfers and near misses.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{charts, folded};
use crate::names::{brief, program, shortened};
use crate::stats::{Histogram, ProcessStats, Profile};
use crate::symbols::Symbolizer;
use crate::text::{counted, grouped, printable};

/// Only this many processes get a chart and have their call sites looked at.
const MAX_PROCESSES: usize = 32;
const OPEN_CHARTS: usize = 4;
const OPEN_HISTOGRAMS: usize = 6;
const MAX_ROWS: usize = 12;

/// Why the figures may be off, if they may.
pub fn gaps(profiles: &[Profile]) -> Option<String> {
    let mut reasons = profiles.iter().filter_map(|profile| Some((profile.trace.process().pid, profile.gaps.reason()?)));
    let ((pid, reason), others) = (reasons.next()?, reasons.count() as u64);
    let others =
        if others > 0 { format!(" So are those of {}.", counted(others, "other process")) } else { String::new() };
    Some(format!("The figures of process {pid} are incomplete: {reason}.{others}"))
}

/// The processes with findings, then those with most memory.
fn foremost<'a>(profiles: &'a [Profile]) -> Vec<&'a Profile<'a>> {
    let mut ranked: Vec<_> = profiles.iter().filter(|profile| profile.events > 0).collect();
    let peak = |profile: &Profile| profile.memory.iter().map(|memory| memory.total.peak_bytes).max();
    ranked.sort_by_key(|profile| (profile.trace.records().findings.is_empty(), Reverse(peak(profile))));
    ranked.truncate(MAX_PROCESSES);
    ranked
}

pub fn timelines(profiles: &[Profile]) -> Option<Markup> {
    let card = |profile: &Profile| {
        let process = profile.trace.process();
        html! {
            .card {
                h3 {
                    (printable(&program(profile.trace))) " "
                    span.muted { "pid " (process.pid) @if let Some(rank) = process.rank { ", rank " (rank) } }
                }
                (charts::timeline(profile))
            }
        }
    };
    let cards: Vec<_> = foremost(profiles).into_iter().filter(|profile| !profile.memory.is_empty()).map(card).collect();
    let others = profiles.iter().filter(|profile| !profile.memory.is_empty()).count() - cards.len();
    if cards.is_empty() && gaps(profiles).is_none() {
        return None;
    }
    Some(html! {
        (folded(&cards, OPEN_CHARTS, "process"))
        @if others > 0 { p.muted { "Not shown: " (counted(others as u64, "process")) "; cutrace stats has them all." } }
    })
}

pub fn histograms(profiles: &[Profile], symbols: &Symbolizer) -> Option<Markup> {
    let (mut calls, mut transfers, mut sites) = (Totals::new(), Totals::new(), Totals::new());
    for profile in profiles {
        profile.calls.iter().for_each(|(call, sizes)| calls.entry((call.to_string(), None)).or_default().add(sizes));
        for (route, sizes) in &profile.transfers {
            transfers.entry((format!("{} to {}", route.from, route.to), None)).or_default().add(sizes);
        }
    }
    let stats: Vec<_> = foremost(profiles).into_iter().map(|each| ProcessStats::new(each, symbols, MAX_ROWS)).collect();
    for each in stats.iter().flat_map(|process| &process.sites) {
        sites.entry((each.call.clone(), each.site.as_ref().map(brief))).or_default().add(&each.sizes);
    }
    calls.retain(|_, sizes| sizes.buckets().next().is_some());
    if calls.is_empty() {
        return None;
    }
    Some(html! {
        p.muted { "Each bar counts the calls up to its size in bytes, and over half of it." }
        (grid("CUDA transfers", transfers))
        (grid("By call", calls))
        (grid("By call site", sites))
        (near_misses(&stats))
        (kernels(&stats))
    })
}

/// By title and site.
type Totals = BTreeMap<(String, Option<String>), Histogram>;

fn grid(title: &str, totals: Totals) -> Markup {
    let mut ranked = Vec::from_iter(totals);
    ranked.sort_by_key(|(_, sizes)| Reverse(sizes.calls()));
    let cards = |part: &[((String, Option<String>), Histogram)]| {
        html! {
            .histograms {
                @for ((name, site), sizes) in part { (charts::histogram(&printable(name), site.as_deref(), sizes)) }
            }
        }
    };
    let (first, rest) = ranked.split_at(ranked.len().min(OPEN_HISTOGRAMS));
    html! {
        @if !first.is_empty() { h4 { (title) } (cards(first)) }
        @if !rest.is_empty() { details { summary { (rest.len()) " more" } (cards(rest)) } }
    }
}

fn near_misses(stats: &[ProcessStats]) -> Markup {
    let mut all: Vec<_> = stats.iter().flat_map(|process| &process.near_misses).collect();
    all.sort_by_key(|each| (each.margin.sized_to_fit, each.margin.spare));
    let mut seen = std::collections::HashSet::new();
    all.retain(|each| seen.insert((&each.call, &each.site)));
    html! {
        @if !all.is_empty() {
            h4 { "Near misses: the unbounded string calls that came closest to their buffer's end" }
            .card.drawing { table {
                tr { th.number { "Bytes spare" } th.number { "Written" } th.number { "Buffer" } th { "Region" } th { "Call" } th { "Site" } }
                @for each in all.iter().take(MAX_ROWS) {
                    tr {
                        @for figure in [each.margin.spare, each.margin.size, each.margin.block_size] { td.number { (grouped(figure)) } }
                        td { (each.margin.region) }
                        td { (printable(&each.call)) @if each.margin.sized_to_fit { span.muted { " (sized to fit)" } } }
                        td { code { (each.site.as_ref().map(brief).unwrap_or_default()) } }
                    }
                }
            } }
        }
    }
}

fn kernels(stats: &[ProcessStats]) -> Markup {
    let mut launches = BTreeMap::<_, u64>::new();
    stats
        .iter()
        .flat_map(|process| &process.kernels)
        .for_each(|each| *launches.entry(&each.kernel).or_default() += each.launches);
    let mut ranked = Vec::from_iter(launches);
    ranked.sort_by_key(|(_, launches)| Reverse(*launches));
    html! {
        @if !ranked.is_empty() {
            h4 { "The kernels launched most" }
            .card.drawing { table {
                tr { th.number { "Launches" } th { "Kernel" } }
                @for (kernel, launches) in ranked.into_iter().take(MAX_ROWS) {
                    tr { td.number { (grouped(launches)) } td { code { (printable(&shortened(kernel))) } } }
                }
            } }
        }
    }
}
