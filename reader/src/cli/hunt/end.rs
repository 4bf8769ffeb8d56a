//! Writes a hunt's folder, and says what was found and what was tried.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use cutrace_format::extension::Extension;
use cutrace_reader::report::text::Printer;
use cutrace_reader::report::{Report, Suppressions};
use cutrace_reader::symbols::{Search, Symbolizer};
use cutrace_reader::text::{counted, printable, shell_word};

use super::state::Hunt;
use crate::cli::input;

const MOST_UNREPEATED: usize = 5;

/// One stage, as it went.
pub struct Step {
    pub title: &'static str,
    pub runs: u32,
    pub verdict: String,
    pub is_finished: bool,
}

pub fn conclude(
    hunt: &Hunt,
    steps: &[Step],
    folder: &Path,
    search: Search,
    suppressions: &Suppressions,
) -> anyhow::Result<Report> {
    let notes: Vec<_> = caveats(hunt, steps).into_iter().map(Extension::Caveat).chain([Extension::Hunted]).collect();
    let traces = input::open(&hunt.evidence.save(folder, &notes)?)?;
    let symbolizer = &Symbolizer::new(search, &traces);
    let report = Report::with_suppressions(&traces, symbolizer, suppressions);
    let mut text = Vec::new();
    let mut printer = Printer { out: &mut text, symbolizer, colour: true };
    let has_children = hunt.evidence.exhibits[0].run.traces.len() > 1;
    report.findings.iter().try_for_each(|finding| printer.finding(finding, &report, has_children))?;
    printer.warnings(&report)?;
    anstream::stderr().write_all(&text).ok();

    let mut lines = format!("cutrace: tried, in {}:\n", counted(hunt.runner.runs.into(), "run"));
    let width = steps.iter().map(|step| step.title.len()).max().unwrap_or(0);
    for Step { title, runs, verdict, .. } in steps {
        lines += &format!("  {title:width$} {runs:3}  {}\n", printable(verdict));
    }
    let here = std::env::current_dir().unwrap_or_default();
    let short = folder.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(folder);
    let short = printable(&shell_word(&short.to_string_lossy())).into_owned();
    lines += &match report.findings.len() as u64 {
        0 => format!("cutrace: no confirmed findings; traces are in {short}\n"),
        count => {
            format!("cutrace: {}; to see this again: cutrace report {short}\n", counted(count, "confirmed finding"))
        }
    };
    anstream::stderr().write_all(lines.as_bytes()).ok();
    Ok(report)
}

/// They go into the folder, so that a later report also says what went unchecked.
fn caveats(hunt: &Hunt, steps: &[Step]) -> BTreeSet<String> {
    let mut caveats = hunt.caveats.clone();
    caveats.extend(hunt.suspicion.map(String::from));
    if let Some(step) = steps.iter().find(|step| !step.is_finished) {
        caveats.insert(format!("The hunt is incomplete: it stopped at the stage \"{}\".", step.title));
    }
    let varying = hunt.with_zeros.as_ref().map_or_else(Vec::new, |(reference, _)| reference.varying_parts());
    if !varying.is_empty() {
        let parts = varying.join(", ");
        caveats.insert(format!("The program's result varies by itself, so this was not compared: {parts}."));
    }
    let is_confirmed = |signature| hunt.evidence.confirmed().any(|known| known.is_like(signature));
    let lone = hunt.evidence.unrepeated.iter().filter(|(signature, _)| !is_confirmed(signature));
    caveats.extend(lone.take(MOST_UNREPEATED).map(|(_, words)| format!("Seen in one run and not confirmed: {words}")));
    // The first run's traces have their own.
    let first = hunt.report(&hunt.evidence.exhibits[0].run);
    caveats.retain(|caveat| first.processes.iter().all(|process| !process.caveats.contains(caveat)));
    caveats
}
