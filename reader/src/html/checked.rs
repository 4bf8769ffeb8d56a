//! What was checked, and what was not.

use cutrace_format::options::Options;
use maud::{Markup, html};

use super::folded;
use crate::report::Report;
use crate::report::text::Printer;
use crate::stats::Profile;
use crate::symbols::Symbolizer;
use crate::text::{counted, grouped, lossy};

const OPEN_WARNINGS: usize = 8;

/// What the text report says after its findings, so that the two never disagree.
#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    notes: Vec<String>,
}

impl Remarks {
    pub fn of(report: &Report, symbolizer: &Symbolizer) -> Self {
        let mut text = Vec::new();
        Printer { out: &mut text, symbolizer, colour: false }.warnings(report).ok();
        let mut remarks = Self::default();
        for line in lossy(&text).lines() {
            match line.strip_prefix("warning: ") {
                Some(warning) => remarks.warnings.push(warning.into()),
                None => remarks.notes.push(line.strip_prefix("note: ").unwrap_or(line).into()),
            }
        }
        remarks
    }
}

pub fn section(remarks: &Remarks, profiles: &[Profile]) -> Markup {
    let warnings: Vec<_> = remarks.warnings.iter().map(|warning| html! { p.caveat { (warning) } }).collect();
    let calls = profiles.iter().flat_map(|profile| profile.calls.values()).map(|sizes| sizes.calls()).sum();
    let scope = |is_on: fn(&Options) -> bool| match profiles
        .iter()
        .filter(|profile| is_on(&profile.trace.process().options))
        .count()
    {
        0 => None,
        count if count == profiles.len() => Some(String::new()),
        count => Some(format!(" in {} of {}", grouped(count as u64), counted(profiles.len() as u64, "process"))),
    };
    html! {
        (folded(&warnings, OPEN_WARNINGS, "warning"))
        ul.card.checks {
            @if calls > 0 { li { "the traces hold " (counted(calls, "call")) " that cutrace intercepted" } }
            @if let Some(scope) = scope(|options| options.guard) { li { code { "--guard" } " was on" (scope) } }
            @for note in &remarks.notes { li { (note) } }
            @match scope(|options| options.leaks) {
                Some(scope) => li { code { "--leaks" } " was on" (scope) },
                None => li { "there was no search for leaks at exit; " code { "--leaks" } " makes one" },
            }
        }
    }
}
