//! A diff as text and as JSON.

use std::io::{self, Write};

use anstyle::Style;
use serde_json::json;

use super::memory::{MEASURES, telling_measures};
use super::{Diff, MemoryChange, Run};
use crate::json::write_document;
use crate::names::{brief, shortened};
use crate::report::text::Printer;
use crate::report::{Finding, explain, json};
use crate::stats::{Measure, Usage};
use crate::symbols::without_parameters;
use crate::text::{counted, grouped, printable};

const SCHEMA: u32 = 1;
/// How many functions of a stack the text shows.
const FUNCTIONS: usize = 5;

impl Diff<'_> {
    /// Writes the new findings in full, the others in a line each, and the changes in memory.
    pub fn write_text(&self, out: &mut dyn Write, colour: bool) -> io::Result<()> {
        let bold = if colour { Style::new().bold() } else { Style::new() };
        if !self.new.is_empty() {
            writeln!(out, "{bold}new findings{bold:#}\n")?;
        }
        let mut printer = Printer { out, symbolizer: self.new_run.symbols, colour };
        self.new.iter().try_for_each(|finding| printer.finding(finding, self.new_run.report, false))?;
        for (title, findings) in [("fixed", &self.fixed), ("unchanged", &self.unchanged)] {
            if !findings.is_empty() {
                writeln!(out, "{bold}{title} findings{bold:#}")?;
                for finding in findings {
                    let site = finding.site().map_or(String::new(), |site| format!(", in {}", brief(site)));
                    writeln!(out, "  {}{site}", printable(&explain(finding).headline))?;
                }
                writeln!(out)?;
            }
        }
        for change in &self.memory {
            writeln!(out, "{bold}{} memory{bold:#}", change.region)?;
            write_memory(out, change, [self.old_run, self.new_run])?;
        }
        self.incomplete.iter().try_for_each(|reason| writeln!(out, "incomplete: {reason}"))?;
        let new = counted(self.new.len() as u64, "new finding");
        let [fixed, unchanged] = [&self.fixed, &self.unchanged].map(|findings| grouped(findings.len() as u64));
        writeln!(out, "{bold}{new}, {fixed} fixed, {unchanged} unchanged{bold:#}")
    }

    /// Writes one JSON document, with findings as in the JSON report.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let list = |findings: &[&Finding]| findings.iter().map(|finding| json::finding(finding)).collect::<Vec<_>>();
        let document = json!({
            "schema": SCHEMA,
            "new": list(&self.new),
            "fixed": list(&self.fixed),
            "unchanged": list(&self.unchanged),
            "memory": self.memory,
            "incomplete": self.incomplete,
        });
        write_document(&document, out)
    }
}

fn write_memory(out: &mut dyn Write, change: &MemoryChange, runs: [Run; 2]) -> io::Result<()> {
    for measure in MEASURES {
        let [old, new] = [&change.old, &change.new].map(|usage| measure.show(measure.of(usage)));
        let difference = difference(measure, &change.old, &change.new).unwrap_or("no change".into());
        let is_known = runs.iter().flat_map(|run| run.profiles).all(|profile| measure.is_known(&profile.gaps));
        let caveat = if is_known { "" } else { " (incomplete)" };
        writeln!(out, "  {:16} {old:>12} -> {new:>12}  {difference}{caveat}", measure.title())?;
    }
    let measures = telling_measures(runs);
    for stack in &change.stacks {
        let describe = |measure: Measure| {
            let difference = difference(measure, &stack.old, &stack.new)?;
            Some(format!("{}: {difference}", measure.title()))
        };
        let differences: Vec<_> = measures.iter().copied().filter_map(describe).collect();
        writeln!(out, "\n  {}", differences.join("; "))?;
        if stack.functions.is_empty() {
            writeln!(out, "      (no symbols)")?;
        }
        let shown = stack.functions.get(stack.first_shown..).unwrap_or_default();
        let to_main = shown.split_inclusive(|function| function == "main").next().unwrap_or_default();
        for function in to_main.iter().take(FUNCTIONS) {
            writeln!(out, "      {}", printable(&shortened(without_parameters(function))))?;
        }
    }
    writeln!(out)
}

/// `+2.00 MiB (+12.5%)`, or `None` for no change.
fn difference(measure: Measure, old: &Usage, new: &Usage) -> Option<String> {
    let (old, new) = (measure.of(old), measure.of(new));
    if old == new {
        return None;
    }
    let sign = if new < old { '-' } else { '+' };
    let distance = old.abs_diff(new);
    let share = if old > 0 { format!(" ({sign}{:.1}%)", 100.0 * distance as f64 / old as f64) } else { String::new() };
    Some(format!("{sign}{}{share}", measure.show(distance)))
}
