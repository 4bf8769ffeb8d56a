//! Who holds memory, by the user's line. One line of Python allocates through many stacks, so stacks mislead.

mod shortage;

use std::cmp::Reverse;
use std::collections::HashMap;

use cutrace_format::StackId;
use cutrace_format::extension::is_interpreted;
use cutrace_format::finding::Region;
use cutrace_format::inventory::Total;
use serde::Serialize;
pub use shortage::Shortage;

use crate::json::as_frames;
use crate::names::brief;
use crate::symbols::{Location, Symbolizer, backward_index, python_site, script_site, user_index};
use crate::text::{counted, cut_to, printable, size};
use crate::trace::Trace;

/// Without Python, so many of the user's frames stand for a stack. The first may be a wrapper.
const NATIVE_FRAMES: usize = 3;
const MOST_LETTERS: usize = 90;

/// A place in the user's code, and the memory that was allocated there.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// Live at the moment in question.
    pub bytes: u64,
    /// Where they were counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks: Option<u64>,
    /// The line, and callers that help to place it. Empty for all that a Python program allocated without a line.
    #[serde(serialize_with = "as_frames")]
    pub frames: Vec<Location>,
    /// The text of the first frame's line.
    #[serde(skip)]
    source: Option<String>,
}

/// The user's innermost Python line, and the script's own if the first lies in an installed package. A backward
/// pass has only its step.
fn python_lines(trace: &Trace, symbols: &Symbolizer, region: Region, stack: StackId) -> Vec<Location> {
    let python = symbols.stack(trace, trace.frames(stack).filter(|frame| is_interpreted(*frame)));
    let mut lines: Vec<_> = [python_site(&python), script_site(&python)].into_iter().flatten().cloned().collect();
    lines.dedup();
    if lines.is_empty() {
        lines.extend(backward_step(trace, symbols, region, stack));
    }
    lines
}

/// The heap has far too many stacks to look up their native frames.
fn backward_step(trace: &Trace, symbols: &Symbolizer, region: Region, stack: StackId) -> Option<Location> {
    if region == Region::Heap {
        return None;
    }
    let mut stack = symbols.stack(trace, trace.frames(stack));
    Some(stack.swap_remove(backward_index(&stack)?))
}

fn native_lines(trace: &Trace, symbols: &Symbolizer, stack: StackId) -> Vec<Location> {
    let stack = symbols.stack(trace, trace.frames(stack));
    let outer = &stack[user_index(&stack).unwrap_or(0)..];
    let own = &outer[outer.iter().position(Location::is_users).unwrap_or(0)..];
    let Some((site, callers)) = own.split_first() else { return Vec::new() };
    let is_main = |frame: &Location| frame.function.as_deref() == Some("main");
    let callers = callers.split_inclusive(is_main).next().filter(|_| !is_main(site)).unwrap_or_default();
    [site].into_iter().chain(callers.iter().filter(|frame| frame.is_users())).take(NATIVE_FRAMES).cloned().collect()
}

/// The `top` holders by Python line. There are none if no stack has such a line.
pub(crate) fn by_python_line(trace: &Trace, symbols: &Symbolizer, totals: &[Total], top: usize) -> Vec<Holder> {
    if !trace.has_python() {
        return Vec::new();
    }
    let mut is_users = HashMap::new();
    let line_of = |total: &Total| {
        let mut lines = trace.frames(total.stack).filter(|frame| is_interpreted(*frame));
        let is_line =
            |frame: &_| *is_users.entry(*frame).or_insert_with(|| python_site(&symbols.frame(trace, *frame)).is_some());
        match lines.find(is_line) {
            Some(line) => symbols.frame(trace, line).first().and_then(Location::place),
            None => backward_step(trace, symbols, total.region, total.stack).map(|step| step.label()),
        }
    };
    let groups = grouped(totals, line_of);
    if groups.iter().all(|(line, _)| line.is_none()) {
        return Vec::new();
    }
    let holder =
        |(_, total): (_, Total)| Holder::new(&total, python_lines(trace, symbols, total.region, total.stack), symbols);
    groups.into_iter().take(top).map(holder).collect()
}

/// The same, or without Python by the innermost frames.
fn by_any_line(trace: &Trace, symbols: &Symbolizer, totals: &[Total], top: usize) -> Vec<Holder> {
    let by_line = by_python_line(trace, symbols, totals, top);
    if !by_line.is_empty() {
        return by_line;
    }
    let groups = grouped(totals, |total| native_lines(trace, symbols, total.stack));
    groups.into_iter().take(top).map(|(frames, total)| Holder::new(&total, frames, symbols)).collect()
}

/// The sum for each key, the largest first. Each has the stack that adds most to it.
fn grouped<Key: Eq + std::hash::Hash>(totals: &[Total], mut key_of: impl FnMut(&Total) -> Key) -> Vec<(Key, Total)> {
    let mut largest_first: Vec<_> = totals.iter().filter(|total| total.bytes > 0).collect();
    largest_first.sort_by_key(|total| Reverse(total.bytes));
    let mut sums = HashMap::new();
    for total in largest_first {
        let sum = sums.entry(key_of(total)).or_insert(Total { blocks: 0, bytes: 0, ..*total });
        (sum.blocks, sum.bytes) = (sum.blocks.saturating_add(total.blocks), sum.bytes.saturating_add(total.bytes));
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, sum)| (Reverse(sum.bytes), sum.stack));
    sums
}

impl Holder {
    fn new(total: &Total, frames: Vec<Location>, symbols: &Symbolizer) -> Self {
        let excerpt = frames.first().and_then(|line| symbols.source(line, 0));
        let source = excerpt.map(|excerpt| cut_to(MOST_LETTERS, excerpt.lines.concat().trim_start()));
        Self { bytes: total.bytes, blocks: Some(total.blocks).filter(|blocks| *blocks > 0), frames, source }
    }

    /// `forward (model.py:31), from <module> (train.py:9)`.
    fn place(&self) -> String {
        if self.frames.is_empty() {
            return "no line of the program's own: start-up, or a library's thread".into();
        }
        if let Some(step) = backward_index(&self.frames) {
            return format!("the backward pass, in {}", brief(&self.frames[step]));
        }
        self.frames.iter().map(brief).collect::<Vec<_>>().join(", from ")
    }

    /// Its lines in a table of the holders of `whole` bytes. They are safe for a terminal.
    pub(crate) fn rows(&self, whole: u64) -> Vec<String> {
        let figure = format!("{} {:5.1}%", size(self.bytes), 100.0 * self.bytes as f64 / whole.max(1) as f64);
        let blocks = self.blocks.map_or(String::new(), |blocks| format!("  [{}]", counted(blocks, "block")));
        self.rows_after(&figure, &blocks)
    }

    fn rows_after(&self, label: &str, remark: &str) -> Vec<String> {
        let source = self.source.iter().map(|text| format!("  {:18}    | {}", "", printable(text)));
        [format!("  {label:>18}  {}{remark}", self.place())].into_iter().chain(source).collect()
    }
}
