//! The calls: near misses, kernels, and sizes by transfer, by function and by site.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use maud::{Markup, html};

use super::chart::percent;
use super::memory::Featured;
use super::table::Column::{Figure, Text};
use super::table::table;
use crate::names::{brief, short_size, shortened};
use crate::stats::{Histogram, NearMiss, ProcessStats, Profile};
use crate::symbols::Symbolizer;
use crate::text::{counted, grouped, printable, size};

const OPEN_HISTOGRAMS: usize = 3;
const MAX_ROWS: usize = 12;

/// By title and site.
type Totals = BTreeMap<(String, Option<String>), Histogram>;

pub fn section(profiles: &[Profile], featured: &[Featured], symbols: &Symbolizer) -> Option<Markup> {
    let (mut calls, mut transfers, mut sites) = (Totals::new(), Totals::new(), Totals::new());
    for profile in profiles {
        profile.calls.iter().for_each(|(call, sizes)| calls.entry((call.to_string(), None)).or_default().add(sizes));
        for (route, sizes) in &profile.transfers {
            transfers.entry((format!("{} to {}", route.from, route.to), None)).or_default().add(sizes);
        }
    }
    let stats: Vec<_> = featured.iter().map(|each| ProcessStats::new(each.profile, symbols, MAX_ROWS)).collect();
    for each in stats.iter().flat_map(|process| &process.sites) {
        sites.entry((each.call.clone(), each.site.as_ref().map(brief))).or_default().add(&each.sizes);
    }
    calls.retain(|_, sizes| sizes.buckets().next().is_some());
    if calls.is_empty() {
        return None;
    }
    let is_partial = profiles.iter().filter(|profile| profile.events > 0).count() > featured.len();
    Some(html! {
        @if is_partial { p.muted { "Near misses, kernels and call sites are those of " (featured.len()) " of the processes." } }
        (near_misses(&stats))
        (kernels(&stats))
        (grid("Sizes of CUDA transfers", transfers))
        (grid("Sizes by call", calls))
        (grid("Sizes by call site", sites))
    })
}

fn grid(title: &str, totals: Totals) -> Markup {
    let mut ranked = Vec::from_iter(totals);
    ranked.sort_by_key(|(_, sizes)| Reverse(sizes.calls()));
    let cards = |part: &[((String, Option<String>), Histogram)]| {
        html! { .histograms { @for ((name, site), sizes) in part { (histogram(&printable(name), site.as_deref(), sizes)) } } }
    };
    let (first, rest) = ranked.split_at(ranked.len().min(OPEN_HISTOGRAMS));
    html! {
        @if !first.is_empty() { h4 { (title) } (cards(first)) }
        @if !rest.is_empty() { details.more { summary { (rest.len()) " more" } (cards(rest)) } }
    }
}

/// A card with a bar and a count for each power of two that had calls.
fn histogram(title: &str, site: Option<&str>, sizes: &Histogram) -> Markup {
    let most = sizes.buckets().map(|bucket| bucket.calls).max().unwrap_or(1) as f64;
    html! {
        .card {
            h3 { (title) }
            @if let Some(site) = site { p { code { (site) } } }
            p.muted { (counted(sizes.calls(), "call")) ", " (size(sizes.bytes())) ", largest " (size(sizes.largest())) }
            .bars {
                @for bucket in sizes.buckets().filter(|bucket| bucket.calls > 0) {
                    span { "≤ " (short_size(bucket.up_to)) }
                    svg height="10" aria-hidden="true" { rect.inside width=(percent((bucket.calls as f64 / most).max(0.01))) height="10" {} }
                    span { (grouped(bucket.calls)) }
                }
            }
        }
    }
}

fn near_misses(stats: &[ProcessStats]) -> Markup {
    let mut all: Vec<_> = stats.iter().flat_map(|process| &process.near_misses).collect();
    all.sort_by_key(|each| (each.margin.sized_to_fit, each.margin.spare));
    let mut seen = HashSet::new();
    all.retain(|each| seen.insert((&each.call, &each.site)));
    let row = |NearMiss { call, site, margin }: &NearMiss| {
        let figure = |bytes| html! { (grouped(bytes)) };
        let what = html! {
            code { (printable(call)) } @if let Some(site) = site { " in " code { (brief(site)) } }
            span.muted { ", " (margin.region) @if margin.sized_to_fit { ", sized to fit" } }
        };
        [what, figure(margin.offset()), figure(margin.size), figure(margin.spare), figure(margin.block_size)]
    };
    let columns = [Text("Call"), Figure("Offset"), Figure("+ Written"), Figure("+ Spare"), Figure("= Buffer")];
    html! {
        @if !all.is_empty() {
            h4 { "Near misses: the unbounded string calls that came closest to their buffer's end, in bytes" }
            .card #near-misses { (table(columns, all.into_iter().take(MAX_ROWS).map(row))) }
        }
    }
}

fn kernels(stats: &[ProcessStats]) -> Markup {
    let mut launches = BTreeMap::<_, u64>::new();
    for each in stats.iter().flat_map(|process| &process.kernels) {
        *launches.entry(&each.kernel).or_default() += each.launches;
    }
    let mut ranked = Vec::from_iter(launches);
    ranked.sort_by_key(|(_, launches)| Reverse(*launches));
    let row = |(kernel, launches): (&String, u64)| {
        [html! { code { (printable(&shortened(kernel))) } }, html! { (grouped(launches)) }]
    };
    html! {
        @if !ranked.is_empty() {
            h4 { "The kernels launched most" }
            .card { (table([Text("Kernel"), Figure("Launches")], ranked.into_iter().take(MAX_ROWS).map(row))) }
        }
    }
}
