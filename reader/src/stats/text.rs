//! `cutrace stats` as text.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::summary::leaders;
use super::{CallStats, Histogram, Measure, MemoryStats, NearMiss, ProcessStats, Stats};
use crate::names::{brief, seconds, short_size, shortened, users_frames};
use crate::symbols::Location;
use crate::text::{counted, grouped, printable, shell_line, size};

/// How many frames of a stack are shown.
const FRAMES: usize = 6;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

struct Page<'a> {
    out: &'a mut dyn Write,
    bold: Style,
    warning: Style,
    top: usize,
    incomplete: bool,
    shows_all_frames: bool,
}

impl Stats {
    /// Writes the figures for a person to read.
    pub fn write_text(&self, out: &mut dyn Write, colour: bool) -> io::Result<()> {
        let [bold, warning] = [Style::new().bold(), AnsiColor::Yellow.on_default()]
            .map(|style| if colour { style } else { Style::new() });
        let mut page =
            Page { out, bold, warning, top: self.top, incomplete: false, shows_all_frames: self.shows_all_frames };
        for (index, process) in self.processes.iter().enumerate() {
            if index > 0 {
                writeln!(page.out)?;
            }
            page.process(process)?;
        }
        Ok(())
    }
}

impl Page<'_> {
    fn heading(&mut self, title: &str, rest: &str) -> io::Result<()> {
        self.heading_marked(title, rest, self.incomplete)
    }

    fn heading_marked(&mut self, title: &str, rest: &str, incomplete: bool) -> io::Result<()> {
        let Self { bold, warning, .. } = *self;
        let caveat = if incomplete { format!(" {warning}(incomplete){warning:#}") } else { String::new() };
        writeln!(self.out, "\n{bold}{title}{bold:#}{caveat}{rest}")
    }

    fn process(&mut self, process: &ProcessStats) -> io::Result<()> {
        let Self { bold, warning, .. } = *self;
        let rank = process.rank.map_or(String::new(), |rank| format!(" (rank {rank})"));
        let command = shell_line(&process.command);
        writeln!(self.out, "{bold}process {}{rank}: {}{bold:#}", process.pid, printable(&command))?;
        writeln!(self.out, "  {} in {}", counted(process.events, "event"), seconds(process.micros))?;
        self.incomplete = process.incomplete.is_some();
        if let Some(reason) = &process.incomplete {
            writeln!(self.out, "  {warning}incomplete: {reason}{warning:#}")?;
        }
        if !process.copies_recorded && process.events > 0 {
            writeln!(self.out, "  {warning}--record allocations leaves out copies and string calls{warning:#}")?;
        }
        if let Some(shortage) = &process.out_of_memory {
            self.heading_marked(
                "out of memory",
                &format!(": {}", shortage.headline()),
                self.incomplete && shortage.region == "heap",
            )?;
            shortage.rows().iter().try_for_each(|row| writeln!(self.out, "{row}"))?;
        }
        by_urgency(process).into_iter().try_for_each(|memory| self.memory(memory, process))?;
        self.histograms("calls", process.calls.iter().map(row))?;
        self.histograms("call sites", process.sites.iter().map(row))?;
        let transfers = process.transfers.iter().map(|each| {
            (each.route.direction.to_owned(), &each.sizes, format!("{} to {}", each.route.from, each.route.to))
        });
        self.histograms("transfers", transfers)?;
        if !process.kernels.is_empty() {
            let launches = process.kernels.iter().map(|each| each.launches).sum();
            self.heading("kernels", &format!(": {}", counted(launches, "launch")))?;
        }
        for each in process.kernels.iter().take(self.top) {
            writeln!(self.out, "  {:>13}  {}", grouped(each.launches), printable(&shortened(&each.kernel)))?;
        }
        if !process.near_misses.is_empty() {
            self.heading("near misses", ": unbounded string calls closest to their buffer's end")?;
        }
        process.near_misses.iter().try_for_each(|each| self.near_miss(each))
    }

    fn memory(&mut self, memory: &MemoryStats, process: &ProcessStats) -> io::Result<()> {
        let total = &memory.total;
        let at_least = if process.peak_is_lower_bound { "of at least " } else { "" };
        let summary = format!(
            ": peak {at_least}{} at {}; {} in {} at the end\n  {} of {} in all, {} temporary",
            size(total.peak_bytes),
            seconds(memory.peak_micros),
            size(total.live_bytes),
            counted(total.live_blocks, "block"),
            counted(total.allocations, "allocation"),
            size(total.allocated_bytes),
            grouped(total.temporary),
        );
        self.heading(memory.region, &summary)?;
        if let Some(tensors) = memory.peak_tensor_bytes.filter(|tensors| *tensors < total.peak_bytes) {
            let [tensors, rest] = [tensors, total.peak_bytes - tensors].map(size);
            writeln!(self.out, "  the peak is {tensors} of PyTorch's tensors, and {rest} that PyTorch does not count")?;
        }
        for measure in [Measure::Peak, Measure::Live, Measure::Allocations, Measure::Temporary] {
            let incomplete = if measure == Measure::Live { !process.live_known } else { self.incomplete };
            let lines = match measure {
                Measure::Peak => &memory.peak_lines[..],
                Measure::Live => &memory.live_lines,
                _ => &[],
            };
            if !lines.is_empty() {
                self.heading_marked(
                    &format!("{}, {}, by Python line", memory.region, measure.title()),
                    "",
                    incomplete,
                )?;
            }
            lines
                .iter()
                .flat_map(|line| line.rows(measure.of(total)))
                .try_for_each(|row| writeln!(self.out, "{row}"))?;
            let leading = leaders(&memory.stacks, self.top, |each| measure.of(&each.usage));
            if !leading.is_empty() {
                self.heading_marked(&format!("{}, {}", memory.region, measure.title()), "", incomplete)?;
            }
            for each in leading.into_iter().map(|index| &memory.stacks[index]) {
                let share = 100.0 * measure.of(&each.usage) as f64 / measure.of(total) as f64;
                self.stack(&format!("{} {share:5.1}%", measure.show(measure.of(&each.usage))), &each.stack)?;
            }
        }
        Ok(())
    }

    fn stack(&mut self, mut figure: &str, stack: &[Location]) -> io::Result<()> {
        if stack.is_empty() {
            return writeln!(self.out, "  {figure:>18}  (no stack)");
        }
        for location in if self.shows_all_frames { stack.iter().collect() } else { users_frames(stack, FRAMES) } {
            writeln!(self.out, "  {:>18}  {}", std::mem::take(&mut figure), brief(location))?;
        }
        Ok(())
    }

    fn histograms<'a>(&mut self, title: &str, rows: impl Iterator<Item = Row<'a>>) -> io::Result<()> {
        let rows: Vec<_> = rows.map(|(name, sizes, rest)| (name, sizes, sparkline(sizes), rest)).collect();
        let Some(width) = rows.iter().map(|(name, ..)| name.chars().count()).max() else { return Ok(()) };
        let bars_width = rows.iter().map(|(_, _, bars, _)| bars.chars().count()).max().unwrap_or(0);
        self.heading(title, ": count, bytes, and sizes by powers of two")?;
        for (name, sizes, bars, rest) in rows {
            let calls = grouped(sizes.calls());
            let bytes = if bars.is_empty() { String::new() } else { size(sizes.bytes()) };
            let line = format!("  {name:width$} {calls:>13} {bytes:>11}  {bars:bars_width$}  {rest}");
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn near_miss(&mut self, NearMiss { call, site, margin }: &NearMiss) -> io::Result<()> {
        let [spare, written] = [margin.spare, margin.size].map(|bytes| counted(bytes, "byte"));
        let block = grouped(margin.block_size);
        let fitted = if margin.sized_to_fit { ", sized to fit" } else { "" };
        let region = margin.region;
        let place = match margin.offset() {
            0 => "into".into(),
            offset => format!("at offset {} of", grouped(offset)),
        };
        writeln!(
            self.out,
            "  {spare:>12} spare  {call} wrote {written} {place} a {block}-byte {region} buffer{fitted}"
        )?;
        site.iter().try_for_each(|site| writeln!(self.out, "  {:18}  {}", "", brief(site)))
    }
}

/// First the memory that ran out. A Python program's heap is mostly its imports, so its device comes before that.
fn by_urgency(process: &ProcessStats) -> Vec<&MemoryStats> {
    let exhausted = process.out_of_memory.as_ref().map(|shortage| shortage.region);
    let mut kinds: Vec<_> = process.memory.iter().collect();
    kinds.sort_by_key(|kind| (Some(kind.region) != exhausted, kind.region != "device" || kind.peak_lines.is_empty()));
    kinds
}

/// A name, its calls, and what follows them.
type Row<'a> = (String, &'a Histogram, String);

fn row(each: &CallStats) -> Row<'_> {
    (printable(&each.call).into(), &each.sizes, each.site.as_ref().map(brief).unwrap_or_default())
}

/// Such as `16 ▂█▁ 64`: a bar for each bucket, between the bounds of the first and the last.
fn sparkline(sizes: &Histogram) -> String {
    let buckets: Vec<_> = sizes.buckets().collect();
    let Some((first, last)) = buckets.first().zip(buckets.last()) else { return String::new() };
    let most = buckets.iter().map(|bucket| bucket.calls).max().unwrap_or(1);
    let bars: String = buckets.iter().map(|bucket| BARS[(8 * bucket.calls).div_ceil(most) as usize]).collect();
    let end = if buckets.len() > 1 { short_size(last.up_to) } else { String::new() };
    format!("{:>4} {bars} {end}", short_size(first.up_to))
}
