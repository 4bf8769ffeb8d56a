//! Memory over time and histograms, as SVG.

use std::fmt::Write;

use maud::{Markup, html};

use crate::names::{seconds, short_size};
use crate::stats::{Histogram, Profile, REGIONS};
use crate::text::{counted, size};

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 214.0;
/// More findings than this would hide the chart that they mark.
const MAX_MARKS: usize = 50;

/// One process's live bytes, with a line at each finding's first occurrence.
pub fn timeline(profile: &Profile) -> Markup {
    let findings = || profile.trace.records().findings.iter().map(|each| &each.finding).take(MAX_MARKS);
    let end = findings().map(|finding| finding.micros).fold(profile.micros, u64::max).max(10).saturating_mul(51) / 50;
    let peak = profile.memory.iter().map(|memory| memory.total.peak_bytes).max().unwrap_or(0).max(1);
    let byte_step = peak.div_ceil(6).next_power_of_two();
    let byte_lines = peak.div_ceil(byte_step);
    let mut time_steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let time_step = time_steps.find(|step| end / step < 8).unwrap_or(end);
    let x = |micros: u64| (LEFT + (RIGHT - LEFT) * micros as f64 / end as f64).round();
    let y = |bytes: u64| (BOTTOM - (BOTTOM - TOP) * bytes as f64 / (byte_lines as f64 * byte_step as f64)).round();
    let outline = |region| {
        let region = REGIONS.iter().position(|known| *known == region).unwrap_or(0);
        let mut corners: Vec<_> =
            profile.timeline.steps().map(|(micros, levels)| (x(micros), y(levels[region]))).collect();
        corners.dedup_by_key(|(_, y)| *y);
        let mut path = format!("M{LEFT} {BOTTOM}");
        corners.iter().for_each(|(x, y)| _ = write!(path, "H{x}V{y}"));
        path + &format!("H{RIGHT}V{BOTTOM}")
    };
    html! {
        .legend {
            @for memory in &profile.memory {
                span {
                    b class=(memory.region.name()) { "■ " (memory.region.name()) }
                    " peak " (size(memory.total.peak_bytes)) ", " (size(memory.total.live_bytes)) " at the end"
                }
            }
            @if findings().next().is_some() { span.bad { "┆ finding" } }
        }
        .drawing {
            svg viewBox={ "0 0 " (WIDTH) " " (BOTTOM + 24.0) } role="img" aria-label="Live memory over time" {
                @for bytes in (0..=byte_lines).map(|line| line.saturating_mul(byte_step)) {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(y(bytes)) y2=(y(bytes)) {}
                    text x=(LEFT - 8.0) y=(y(bytes) + 4.0) text-anchor="end" { (short_size(bytes)) }
                }
                @for micros in (0..=end / time_step).map(|tick| tick * time_step) {
                    text x=(x(micros)) y=(BOTTOM + 19.0) text-anchor="middle" { (seconds(micros)) }
                }
                @for memory in &profile.memory {
                    path class={ "level " (memory.region.name()) } d=(outline(memory.region)) {
                        title { (memory.region.name()) ": peak " (size(memory.total.peak_bytes)) " at " (seconds(memory.peak_micros)) }
                    }
                }
                @for finding in findings() {
                    line.moment x1=(x(finding.micros)) x2=(x(finding.micros)) y1=(TOP) y2=(BOTTOM) {
                        title { (finding.kind.name()) " at " (seconds(finding.micros)) }
                    }
                }
            }
        }
    }
}

/// A card with a bar for each power of two.
pub fn histogram(title: &str, site: Option<&str>, sizes: &Histogram) -> Markup {
    const HEIGHT: f64 = 70.0;
    let buckets: Vec<_> = sizes.buckets().collect();
    let most = buckets.iter().map(|bucket| bucket.calls).max().unwrap_or(1) as f64;
    let pitch = 280.0 / buckets.len().max(8) as f64;
    html! {
        .card {
            h3 { (title) }
            @if let Some(site) = site { p { code { (site) } } }
            p.muted { (counted(sizes.calls(), "call")) ", " (size(sizes.bytes())) ", largest " (size(sizes.largest())) }
            svg viewBox={ "0 0 300 " (HEIGHT + 18.0) } role="img" aria-label={ "Sizes of " (title) } {
                line.grid x1="0" x2="300" y1=(HEIGHT) y2=(HEIGHT) {}
                @for (index, bucket) in buckets.iter().enumerate() {
                    @let left = (10.0 + pitch * index as f64).round();
                    @let height = (HEIGHT * bucket.calls as f64 / most).ceil();
                    rect.inside x=(left) y=(HEIGHT - height) width=((pitch * 0.85).round()) height=(height) {
                        title { "up to " (size(bucket.up_to)) ": " (counted(bucket.calls, "call")) }
                    }
                    @if index % buckets.len().div_ceil(8) == 0 {
                        text x=((left + pitch * 0.42).round()) y=(HEIGHT + 14.0) text-anchor="middle" { (short_size(bucket.up_to)) }
                    }
                }
            }
        }
    }
}
