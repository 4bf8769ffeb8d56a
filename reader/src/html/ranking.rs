//! The table of the functions that hold one process's memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::functions::{Functions, Tree};
use super::table::Column::{Figure, Text};
use super::table::table;
use crate::names::shortened;
use crate::stats::{Usage, leaders};
use crate::symbols::without_parameters;
use crate::text::{grouped, size};

/// The rows are those that lead at the peak, and a few that lead at the end.
const PEAK_ROWS: usize = 8;
const END_ROWS: usize = 3;

#[derive(Default)]
struct Holder {
    usage: Usage,
    /// The most that one of its lines held at the peak and at the end, and that line.
    heaviest: (u64, u64, Option<u32>),
}

pub fn ranking(tree: &Tree, total: &Usage, functions: &Functions) -> Markup {
    let mut by_function = BTreeMap::<usize, Holder>::new();
    for ((function, line), usage) in &tree.holders {
        let holder = by_function.entry(*function).or_default();
        holder.usage.add(usage);
        holder.heaviest = holder.heaviest.max((usage.peak_bytes, usage.live_bytes, *line));
    }
    let all = Vec::from_iter(by_function);
    let mut leading = BTreeSet::from_iter(leaders(&all, PEAK_ROWS, |(_, holder)| holder.usage.peak_bytes));
    leading.extend(leaders(&all, END_ROWS, |(_, holder)| holder.usage.live_bytes));
    let mut rows: Vec<_> = leading.into_iter().map(|index| &all[index]).collect();
    rows.sort_by_key(|(_, holder)| Reverse((holder.usage.peak_bytes, holder.usage.live_bytes)));
    let row = |(index, Holder { usage, heaviest: (.., line) }): &(usize, Holder)| {
        let function = &functions.all[*index];
        let name = if *index == 0 { "(no stack)".into() } else { shortened(without_parameters(&function.name)) };
        let share = 100.0 * usage.peak_bytes as f64 / total.peak_bytes.max(1) as f64;
        let with_callees = if *index == 0 { usage.peak_bytes } else { tree.through(*index).peak_bytes };
        [
            html! { code { (name) } " " span.muted { (function.file) @if let Some(line) = line { ":" (line) } } },
            html! { (size(usage.peak_bytes)) span.muted { (format!(" ({share:.0}%)")) } },
            html! { (size(with_callees)) },
            html! { (size(usage.live_bytes)) },
            html! { (grouped(usage.allocations)) },
        ]
    };
    let columns =
        [Text("Function"), Figure("At the peak"), Figure("With callees"), Figure("At the end"), Figure("Allocations")];
    html! { @if !rows.is_empty() { (table(columns, rows.into_iter().map(row))) } }
}
