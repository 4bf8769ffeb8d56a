//! The largest entries of each profile, with symbols. As JSON, this is `cutrace stats --format json`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use cutrace_format::finding::Region;
use cutrace_format::inventory::Total;
use cutrace_format::options::Level;
use cutrace_format::record::Frame;
use serde::Serialize;

use super::{Histogram, Margin, Measure, MemoryProfile, Profile, Route, Usage, near_miss};
use crate::holders::{Holder, Shortage, by_python_line};
use crate::json::{self, as_frame, as_frames};
use crate::names::{command, kernel_name};
use crate::symbols::{Location, Symbolizer, is_for_tensor, user_site, written_call};
use crate::trace::Trace;

const SCHEMA: u32 = 1;

/// The figures of a run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The version of the JSON.
    pub schema: u32,
    /// In the order in which they started.
    pub processes: Vec<ProcessStats>,
    #[serde(skip)]
    pub(super) top: usize,
    #[serde(skip)]
    pub(super) shows_all_frames: bool,
}

/// The figures of one process image.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessStats {
    /// Its id.
    pub pid: u32,
    /// Its rank in a job of many.
    pub rank: Option<u32>,
    /// Its arguments.
    pub command: Vec<String>,
    /// The events that the figures come from.
    pub events: u64,
    /// The events that they lack.
    pub events_lost: u64,
    /// Why the figures below may be off, if they may.
    pub incomplete: Option<String>,
    /// Whether the live bytes and blocks at the end are right, which they can be when the rest is incomplete.
    pub live_known: bool,
    /// Whether the peaks are the highest that inventories and the remaining events show.
    #[serde(skip)]
    pub(super) peak_is_lower_bound: bool,
    /// Whether copies and string calls were recorded, or only allocations.
    pub copies_recorded: bool,
    /// The time of the last event.
    pub micros: u64,
    /// The last request for memory that failed, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_memory: Option<Shortage>,
    /// The kinds of memory that it used.
    pub memory: Vec<MemoryStats>,
    /// Every hooked function that it called, the most frequent first.
    pub calls: Vec<CallStats>,
    /// The places that made most calls, and those that moved or allocated most bytes.
    pub sites: Vec<CallStats>,
    /// CUDA copies.
    pub transfers: Vec<TransferStats>,
    /// Kernels, the most frequent first.
    pub kernels: Vec<KernelStats>,
    /// The closest first; sites that size their block to fit come last.
    pub near_misses: Vec<NearMiss>,
}

/// One kind of memory.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryStats {
    /// `heap`, `device`, `pinned` or `managed`.
    pub region: &'static str,
    /// Of all stacks together.
    #[serde(flatten)]
    pub total: Usage,
    /// When the peak was first reached.
    pub peak_micros: u64,
    /// How much of a device's peak was PyTorch's tensors, if any was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_tensor_bytes: Option<u64>,
    /// The stacks that lead by any measure, by their share of the peak.
    pub stacks: Vec<StackStats>,
    /// The Python lines that held most at the peak.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peak_lines: Vec<Holder>,
    /// The same at the end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub live_lines: Vec<Holder>,
}

/// One allocation stack.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct StackStats {
    /// Its figures.
    #[serde(flatten)]
    pub usage: Usage,
    /// Innermost first.
    #[serde(serialize_with = "as_frames")]
    pub stack: Vec<Location>,
}

/// The calls of one function, from everywhere or from one place.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct CallStats {
    /// The hooked function.
    pub call: String,
    /// The place.
    #[serde(serialize_with = "as_frame", skip_serializing_if = "Option::is_none")]
    pub site: Option<Location>,
    /// The calls by size.
    #[serde(flatten)]
    pub sizes: Histogram,
}

/// The CUDA copies between two kinds of memory.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct TransferStats {
    /// From where to where.
    #[serde(flatten)]
    pub route: Route,
    /// The copies by size.
    #[serde(flatten)]
    pub sizes: Histogram,
}

/// The launches of one kernel.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct KernelStats {
    /// Demangled.
    pub kernel: String,
    /// How many there were.
    pub launches: u64,
}

/// An unbounded string call that came close to its buffer's end.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct NearMiss {
    /// The hooked function.
    pub call: String,
    /// The place.
    #[serde(serialize_with = "as_frame")]
    pub site: Option<Location>,
    /// How close it came.
    #[serde(flatten)]
    pub margin: Margin,
}

impl Stats {
    /// Writes one JSON document.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        json::write_document(self, out)
    }

    /// Keeps the `top` entries of each ranking.
    pub fn new(profiles: &[Profile], symbols: &Symbolizer, top: usize) -> Self {
        let processes = profiles.iter().map(|profile| ProcessStats::new(profile, symbols, top)).collect();
        Self { schema: SCHEMA, processes, top, shows_all_frames: symbols.shows_all_frames }
    }
}

/// The indices of the `top` items with the highest values above zero, the highest first.
pub(crate) fn leaders<T>(items: &[T], top: usize, value: impl Fn(&T) -> u64) -> Vec<usize> {
    let values = items.iter().map(value).enumerate().filter(|(_, value)| *value > 0);
    let mut ranked: Vec<_> = values.map(|(index, value)| (Reverse(value), index)).collect();
    if top < ranked.len() {
        ranked.select_nth_unstable(top);
        ranked.truncate(top);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, index)| index).collect()
}

impl ProcessStats {
    pub(crate) fn new(profile: &Profile, symbols: &Symbolizer, top: usize) -> Self {
        let (trace, process) = (profile.trace, profile.trace.process());
        let call_stats = |call: &str, frames: &[Frame], sizes: &Histogram| {
            let stack = symbols.stack(trace, frames.iter().copied());
            CallStats { call: written_call(call, &stack), site: user_site(&stack).cloned(), sizes: sizes.clone() }
        };
        let calls = profile.calls.iter().map(|(call, sizes)| call_stats(call, &[], sizes));

        let mut leading = BTreeSet::from_iter(leaders(&profile.sites, top, |site| site.sizes.calls()));
        leading.extend(leaders(&profile.sites, top, |site| site.sizes.bytes()));
        let leading = leading.into_iter().map(|index| &profile.sites[index]);
        let sites = leading.map(|site| call_stats(site.call, &site.frames, &site.sizes));

        let transfer = |(route, sizes): (&Route, &Histogram)| TransferStats { route: *route, sizes: sizes.clone() };
        Self {
            pid: process.pid,
            rank: process.rank,
            command: command(trace),
            events: profile.events,
            events_lost: profile.gaps.events_lost,
            incomplete: profile.gaps.reason(),
            live_known: profile.gaps.knows_live_memory(),
            peak_is_lower_bound: profile.gaps.is_recounted(),
            copies_recorded: process.options.record == Level::All,
            micros: profile.micros,
            out_of_memory: profile.last_shortage().map(|recorded| Shortage::new(recorded, trace, symbols, top)),
            memory: profile.memory.iter().map(|memory| MemoryStats::new(memory, trace, symbols, top)).collect(),
            calls: most_frequent_first(calls.collect()),
            sites: most_frequent_first(sites.collect()),
            transfers: profile.transfers.iter().map(transfer).collect(),
            kernels: kernels(profile),
            near_misses: near_misses(profile, symbols, top),
        }
    }
}

fn most_frequent_first(mut calls: Vec<CallStats>) -> Vec<CallStats> {
    calls.sort_by_key(|each| Reverse(each.sizes.calls()));
    calls
}

fn kernels(profile: &Profile) -> Vec<KernelStats> {
    let mut by_name = BTreeMap::new();
    for (id, launches) in &profile.launches {
        *by_name.entry(kernel_name(profile.trace, *id)).or_default() += launches;
    }
    let mut kernels: Vec<_> = by_name.into_iter().map(|(kernel, launches)| KernelStats { kernel, launches }).collect();
    kernels.sort_by_key(|each| Reverse(each.launches));
    kernels
}

fn near_misses(profile: &Profile, symbols: &Symbolizer, top: usize) -> Vec<NearMiss> {
    let mut margins = near_miss::on_the_stack(profile.trace, symbols);
    for site in &profile.sites {
        margins.extend(site.margin.map(|margin| (margin, site.call, site.frames.clone())));
    }
    margins.sort_by_key(|(margin, ..)| (margin.sized_to_fit, margin.spare));
    let mut seen = BTreeSet::new();
    margins.retain(|(_, call, frames)| seen.insert((*call, frames.clone())));
    let near_miss = |(margin, call, frames): (_, &str, Vec<_>)| {
        let site = user_site(&symbols.stack(profile.trace, frames)).cloned();
        NearMiss { call: call.into(), site, margin }
    };
    margins.into_iter().take(top).map(near_miss).collect()
}

/// This is what PyTorch itself reports, which knows nothing of the memory that libraries get from the driver.
fn peak_tensor_bytes(memory: &MemoryProfile, trace: &Trace, symbols: &Symbolizer) -> Option<u64> {
    if memory.region != Region::Device {
        return None;
    }
    let mut bytes = 0u64;
    for (stack, usage) in memory.stacks.iter().filter(|(_, usage)| usage.peak_bytes > 0) {
        if is_for_tensor(trace.frames(*stack).flat_map(|frame| symbols.frame(trace, frame).to_vec())) {
            bytes = bytes.saturating_add(usage.peak_bytes);
        }
    }
    (bytes > 0).then_some(bytes)
}

impl MemoryStats {
    fn new(memory: &MemoryProfile, trace: &Trace, symbols: &Symbolizer, top: usize) -> Self {
        let leading = |measure: Measure| leaders(&memory.stacks, top, |(_, usage)| measure.of(usage));
        let indices: BTreeSet<_> = Measure::ALL.into_iter().flat_map(leading).collect();
        let resolve = |(stack, usage)| StackStats { usage, stack: symbols.stack(trace, trace.frames(stack)) };
        let mut stacks: Vec<_> = indices.into_iter().map(|index| resolve(memory.stacks[index])).collect();
        stacks.sort_by_key(|each| Reverse(each.usage.peak_bytes));
        let lines = |blocks_and_bytes: fn(&Usage) -> (u64, u64)| {
            let total = |(stack, usage): &(_, Usage)| {
                let (blocks, bytes) = blocks_and_bytes(usage);
                Total { region: memory.region, stack: *stack, blocks, bytes }
            };
            let totals: Vec<_> = memory.stacks.iter().map(total).collect();
            by_python_line(trace, symbols, &totals, top)
        };
        Self {
            region: memory.region.name(),
            total: memory.total,
            peak_micros: memory.peak_micros,
            peak_tensor_bytes: peak_tensor_bytes(memory, trace, symbols),
            stacks,
            peak_lines: lines(|usage| (0, usage.peak_bytes)),
            live_lines: lines(|usage| (usage.live_blocks, usage.live_bytes)),
        }
    }
}
