//! One kind of memory over time, as SVG that fits any width; `assets/chart.js` reads values off it.

use std::fmt::Write;

use maud::{Markup, html};

use crate::names::{seconds, short_size};
use crate::stats::{MemoryProfile, Profile, REGIONS};
use crate::text::size;

/// The time axis is cut into this many columns, and the byte axis into this many rows.
const COLUMNS: usize = 400;
const ROWS: f64 = 200.0;
/// A phone has room for this many times.
const MAX_TIMES: u64 = 5;

/// A share of the picture's width or height, as an attribute.
pub fn percent(share: f64) -> String {
    format!("{}%", (1000.0 * share).round() / 10.0)
}

/// The highest level in each column of the time up to `end`.
fn columns(profile: &Profile, memory: &MemoryProfile, end: u64) -> Vec<u64> {
    let region = REGIONS.iter().position(|known| *known == memory.region).unwrap_or(0);
    let (mut highest, mut level) = (Vec::new(), 0);
    for (micros, levels) in profile.timeline.steps() {
        let column = column_at(micros, end);
        highest.resize(highest.len().max(column + 1), level);
        level = levels[region];
        highest[column] = highest[column].max(level);
    }
    highest.resize(COLUMNS, level);
    // The timeline puts a peak at the start of its span, which may be the column before.
    let at_peak = &mut highest[column_at(memory.peak_micros, end)];
    *at_peak = memory.total.peak_bytes.max(*at_peak);
    highest
}

fn column_at(micros: u64, end: u64) -> usize {
    ((COLUMNS as f64 * micros as f64 / end as f64) as usize).min(COLUMNS - 1)
}

/// Live bytes on an axis of their own, with the peak marked, and a line at each of `moments`.
pub fn timeline(profile: &Profile, memory: &MemoryProfile, moments: &[u64]) -> Markup {
    let end = moments.iter().copied().fold(profile.micros, u64::max).max(10).saturating_mul(51) / 50;
    let levels = columns(profile, memory, end);
    let highest = levels.iter().copied().max().unwrap_or(0).max(1);
    let byte_step = highest.div_ceil(4).next_power_of_two();
    let byte_lines = highest.div_ceil(byte_step);
    let mut time_steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let time_step = time_steps.find(|step| end / step < MAX_TIMES).unwrap_or(end);
    let x = |micros: u64| percent(micros as f64 / end as f64);
    let depth = |bytes: u64| 1.0 - bytes as f64 / (byte_lines as f64 * byte_step as f64);
    let mut corners: Vec<_> = levels.iter().map(|bytes| (ROWS * depth(*bytes)).round()).enumerate().collect();
    corners.dedup_by_key(|(_, row)| *row);
    let mut outline = format!("M0 {ROWS}");
    corners.iter().for_each(|(column, row)| _ = write!(outline, "H{column}V{row}"));
    let (region, peak) = (memory.region.name(), memory.total.peak_bytes);
    let (peak_x, peak_y) = (x(memory.peak_micros), percent(depth(peak)));
    let peak_column = column_at(memory.peak_micros, end);
    // On a phone the label is most of the chart's width.
    let peak_anchor = match 100 * peak_column / COLUMNS {
        0..25 => "start",
        25..66 => "middle",
        _ => "end",
    };
    let peak_words = format!("peak {} at {}", size(peak), seconds(memory.peak_micros));
    html! {
        div class={ "chart " (region) } role="img" aria-label={ "Live " (region) " memory over time, with its " (peak_words) }
            data-end=(end) data-peak=(peak_column) data-levels=(serde_json::json!(levels).to_string()) {
            svg {
                @for bytes in (0..=byte_lines).map(|line| line.saturating_mul(byte_step)) {
                    @let y = percent(depth(bytes));
                    line.grid x2="100%" y1=(y) y2=(y) {}
                    text x="-6" y=(y) dy="4" text-anchor="end" { (short_size(bytes)) }
                }
                @for micros in (0..=end / time_step).map(|tick| tick * time_step) {
                    text x=(x(micros)) y="100%" dy="18" text-anchor="middle" { (seconds(micros)) }
                }
                svg viewBox={ "0 0 " (COLUMNS) " " (ROWS) } preserveAspectRatio="none" {
                    path.level d={ (outline) "H" (COLUMNS) "V" (ROWS) } {}
                }
                @for micros in moments { line.moment x1=(x(*micros)) x2=(x(*micros)) y2="100%" {} }
                circle.peak cx=(peak_x) cy=(peak_y) r="4" {}
                text.peak x=(peak_x) y=(peak_y) dy="-9" text-anchor=(peak_anchor) { (peak_words) }
                line.cursor y2="100%" {}
            }
        }
        p.reading.muted.scripted { "Point at the chart, or use the arrow keys on it, to read a value." }
    }
}
