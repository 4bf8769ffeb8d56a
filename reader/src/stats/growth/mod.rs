//! What grew between two moments, by allocation stack. As JSON, this is `cutrace stats --from --to --format json`.

mod moments;
mod text;
mod time;

use std::cmp::Reverse;
use std::io::{self, Write};

use cutrace_format::StackId;
use cutrace_format::finding::Region;
use serde::Serialize;
pub use time::Time;

use super::REGIONS;
use crate::json::{self, as_frames};
use crate::names::{command, seconds};
use crate::replay::Replay;
use crate::symbols::{Location, Symbolizer};
use moments::{Held, Snapshot, Watched, Watcher};

const SCHEMA: u32 = 1;

/// How the live memory of a run's processes changed.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// The version of the JSON.
    pub schema: u32,
    /// In the order in which they started.
    pub processes: Vec<ProcessGrowth>,
}

/// The changes in one process image.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessGrowth {
    /// Its id.
    pub pid: u32,
    /// Its rank in a job of many.
    pub rank: Option<u32>,
    /// Its arguments.
    pub command: Vec<String>,
    /// The first moment that the figures are for, unless the trace knows no two.
    pub from_micros: Option<u64>,
    /// The second.
    pub to_micros: Option<u64>,
    /// Why those are not the moments that were asked for, if they are not.
    pub incomplete: Option<String>,
    /// The kinds of memory that it had at either moment.
    pub memory: Vec<MemoryGrowth>,
}

/// The changes in one kind of memory.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryGrowth {
    /// `heap`, `device`, `pinned` or `managed`.
    pub region: &'static str,
    /// Of all stacks together.
    #[serde(flatten)]
    pub total: Difference,
    /// Those that grew most, and then those that shrank most, by falling growth.
    pub stacks: Vec<StackGrowth>,
}

/// The change in one allocation stack.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct StackGrowth {
    /// Its figures.
    #[serde(flatten)]
    pub difference: Difference,
    /// Innermost first.
    #[serde(serialize_with = "as_frames")]
    pub stack: Vec<Location>,
}

/// What was live at the second moment, and how much more that is than at the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Negative for memory that shrank.
    pub grown_bytes: i64,
    /// Negative where there are fewer.
    pub grown_blocks: i64,
    /// At the second moment.
    pub live_bytes: u64,
    /// At the second moment.
    pub live_blocks: u64,
}

impl Difference {
    fn between(before: Held, after: Held) -> Self {
        Self {
            grown_bytes: after.bytes.wrapping_sub(before.bytes) as i64,
            grown_blocks: after.blocks.wrapping_sub(before.blocks) as i64,
            live_bytes: after.bytes,
            live_blocks: after.blocks,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            grown_bytes: self.grown_bytes.saturating_add(other.grown_bytes),
            grown_blocks: self.grown_blocks.saturating_add(other.grown_blocks),
            live_bytes: self.live_bytes.saturating_add(other.live_bytes),
            live_blocks: self.live_blocks.saturating_add(other.live_blocks),
        }
    }
}

impl Growth {
    /// Replays up to `to`, and keeps the `top` stacks that grew and the `top` that shrank.
    pub fn new(replay: &Replay, [from, to]: [Time; 2], symbols: &Symbolizer, top: usize) -> Self {
        let all = replay.run(|trace, inherited| {
            let to = to.micros_in(trace);
            Watcher::new(trace, inherited, [from.micros_in(trace).min(to), to])
        });
        Self {
            schema: SCHEMA,
            processes: all.iter().map(|watched| ProcessGrowth::new(watched, symbols, top)).collect(),
        }
    }

    /// Drops the other kinds of memory.
    pub fn keep_region(&mut self, region: Region) {
        self.processes.iter_mut().for_each(|process| process.memory.retain(|memory| memory.region == region.name()));
    }

    /// Writes one JSON document.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        json::write_document(self, out)
    }
}

impl ProcessGrowth {
    fn new(watched: &Watched, symbols: &Symbolizer, top: usize) -> Self {
        let Watched { trace, snapshots, .. } = watched;
        let resolve = |stack| symbols.stack(trace, trace.frames(stack));
        let of_region = |index| MemoryGrowth::new(index, snapshots.as_ref()?, top, resolve);
        Self {
            pid: trace.process().pid,
            rank: trace.process().rank,
            command: command(trace),
            from_micros: snapshots.as_ref().map(|[from, _]| from.micros),
            to_micros: snapshots.as_ref().map(|[_, to]| to.micros),
            incomplete: shortfall(watched),
            memory: (0..REGIONS.len()).filter_map(of_region).collect(),
        }
    }
}

fn shortfall(Watched { gaps, asked, snapshots, .. }: &Watched) -> Option<String> {
    let cause = gaps.cause().unwrap_or_else(|| "events are missing".into());
    let Some(snapshots) = snapshots else {
        return Some(format!("{cause}, so the trace does not know the live memory at two moments"));
    };
    let moved = snapshots.iter().zip(asked).filter(|(snapshot, _)| !snapshot.is_exact).map(|(snapshot, asked)| {
        let asked = if *asked >= u64::MAX - 1 { "the end".into() } else { seconds(*asked) };
        format!("{} stands in for {asked}", seconds(snapshot.micros))
    });
    let moved: Vec<_> = moved.collect();
    (!moved.is_empty()).then(|| format!("{cause}, so {}; the figures are right for those moments", moved.join(" and ")))
}

impl MemoryGrowth {
    fn new(
        region: usize,
        [from, to]: &[Snapshot; 2],
        top: usize,
        resolve: impl Fn(StackId) -> Vec<Location>,
    ) -> Option<Self> {
        let gone = from.holders.keys().filter(|key| !to.holders.contains_key(key));
        let keys = to.holders.keys().chain(gone).filter(|(index, _)| *index == region);
        let held = |snapshot: &Snapshot, key| snapshot.holders.get(key).copied().unwrap_or_default();
        let mut all: Vec<_> = keys.map(|key| (key.1, Difference::between(held(from, key), held(to, key)))).collect();
        if all.is_empty() {
            return None;
        }
        let total = all.iter().fold(Difference::default(), |total, (_, each)| total.plus(*each));
        all.retain(|(_, each)| each.grown_bytes != 0);
        all.sort_unstable_by_key(|(stack, each)| (Reverse(each.grown_bytes), *stack));
        let (grown, shrunk) = all.split_at(all.partition_point(|(_, each)| each.grown_bytes > 0));
        let kept = grown.iter().take(top).chain(&shrunk[shrunk.len().saturating_sub(top)..]);
        let stacks = kept.map(|&(stack, difference)| StackGrowth { difference, stack: resolve(stack) }).collect();
        Some(Self { region: REGIONS[region].name(), total, stacks })
    }
}
