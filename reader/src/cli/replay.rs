//! `cutrace replay`.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::process::ExitCode;

use anyhow::Context;
use cutrace_format::options::parse_size;
use cutrace_reader::replay::{Filter, Form, Listing, Replay};
use cutrace_reader::report::{Finding, Report};
use cutrace_reader::text::counted;

use super::analysis::{self, Selection};
use super::input;
use super::output::{self, Output};

/// The exit status of `--verify` when the events and the recording disagree.
const DISAGREES_STATUS: u8 = 1;

const EXAMPLES: &str = "\
Examples:
  cutrace replay traces                               Every event, in order
  cutrace replay --call memcpy --size 1M.. traces     The large copies
  cutrace replay --finding 1 traces                   The history of the first finding's block
  cutrace replay --live-at 1200 traces                The blocks that were live after event 1,200
  cutrace replay --verify traces                      Check the findings against the events

Exit status: 1 if --verify finds that the events and the recording disagree.";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Jsonl,
}

/// List the events in order, or the live blocks at one of them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    output: Output<Format>,
    /// Derive the findings again from the events, and check them and the final live set
    #[arg(long, conflicts_with_all = ["live_at", "stacks", "thread", "call", "size", "time", "address", "findings", "finding"])]
    verify: bool,
    /// List the blocks that are live after this event's number, or at the `end`
    #[arg(long, value_name = "EVENT", value_parser = event_number, conflicts_with_all = ["thread", "call", "time", "findings", "finding"])]
    live_at: Option<u64>,
    /// Show whole stacks instead of call sites
    #[arg(long)]
    stacks: bool,
    /// Only these threads
    #[arg(long, value_name = "TID", value_delimiter = ',')]
    thread: Vec<u32>,
    /// Only calls of these functions
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = call)]
    call: Vec<String>,
    /// Only these sizes: 24, 1K..4K, 1M.. or ..16
    #[arg(long, value_name = "RANGE", value_parser = sizes)]
    size: Option<RangeInclusive<u64>>,
    /// Only this time since the process's start: 1.5..2, 20ms.. or ..500us
    #[arg(long, value_name = "RANGE", value_parser = times)]
    time: Option<RangeInclusive<u64>>,
    /// Only the history of this address: what touches it, and the blocks that hold it
    #[arg(long, value_name = "HEX", value_parser = address)]
    address: Option<u64>,
    /// Only the faulty calls
    #[arg(long)]
    findings: bool,
    /// Only the history of the report's Nth finding: of its block, or else of its thread up to it
    #[arg(long, value_name = "N", value_parser = finding_number, conflicts_with_all = ["address", "process"])]
    finding: Option<NonZeroUsize>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (traces, symbols) = &arguments.selection.open()?;
    let mut replay = arguments.selection.replay(traces);
    let output = &arguments.output;
    let form = match output.format {
        Format::Text => Form::Text { colour: output.has_colour() },
        Format::Jsonl => Form::JsonLines,
    };
    if arguments.verify {
        let verdicts = analysis::with_bar(replay).verify();
        output.write(|out| verdicts.iter().try_for_each(|verdict| verdict.write(form, out)))?;
        let agrees = verdicts.iter().all(|verdict| verdict.disagreements.is_empty());
        return Ok(ExitCode::from(if agrees { 0 } else { DISAGREES_STATUS }));
    }
    let mut filter = Filter::default();
    (filter.threads, filter.calls, filter.findings) = (arguments.thread, arguments.call, arguments.findings);
    (filter.size, filter.micros, filter.address) = (arguments.size, arguments.time, arguments.address);
    if let Some(number) = arguments.finding {
        let findings = Report::with_suppressions(traces, symbols, &input::suppressions(&[], traces)?).findings;
        let missing =
            || format!("there is no finding {number}: the report has {}", counted(findings.len() as u64, "finding"));
        replay = narrow_to(findings.get(number.get() - 1).with_context(missing)?, replay, &mut filter);
    }
    // A bar would get between the lines.
    if !output.is_stdout() || !(std::io::stdout().is_terminal() || is_piped()) {
        replay = analysis::with_bar(replay);
    }
    let listing = Listing { filter: &filter, form, stacks: arguments.stacks, symbols };
    let has_events = replay.traces().any(|trace| trace.events() > 0);
    let mut none_match = false;
    output.write(|out| match arguments.live_at {
        Some(event) => listing.write_live(&replay, event, out),
        None => listing.write_events(&replay, out).map(|listed| none_match = has_events && listed == 0),
    })?;
    if none_match {
        output::say("note", "no event matches; `cutrace stats` shows which calls and sizes there are");
    }
    output::warn_of_missing(symbols);
    Ok(ExitCode::SUCCESS)
}

/// Whether stdout goes to another program, which may be a pager.
fn is_piped() -> bool {
    rustix::fs::fstat(std::io::stdout()).is_ok_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_fifo())
}

fn narrow_to<'a>(finding: &Finding, replay: Replay<'a>, filter: &mut Filter) -> Replay<'a> {
    let recorded = &finding.recorded;
    let block = recorded.object.as_ref().filter(|_| recorded.offset().is_some());
    filter.address = match block {
        Some(block) => Some(block.start),
        None if recorded.call.is_some() => recorded.address,
        None => None,
    };
    if filter.address.is_none() {
        filter.threads = vec![finding.thread];
        filter.micros.get_or_insert(0..=recorded.micros);
    }
    replay.only(|trace| trace.path() == finding.trace)
}

fn event_number(text: &str) -> Result<u64, &'static str> {
    if text == "end" {
        Ok(u64::MAX)
    } else {
        text.replace(',', "").parse().or(Err("expected an event's number, or `end`"))
    }
}

fn finding_number(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.trim().parse().or(Err("expected a finding's place in the report, from 1"))
}

fn call(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("expected a function, such as memcpy"),
        name => Ok(name.into()),
    }
}

fn address(text: &str) -> Result<u64, &'static str> {
    let digits = text.trim().trim_start_matches("0x").trim_start_matches("0X");
    u64::from_str_radix(digits, 16).or(Err("expected an address such as 0x7f3a1c000040"))
}

/// `A..B`, `A..`, `..B` or `A`, with both ends included.
fn range(text: &str, value: impl Fn(&str) -> Option<u64>) -> Option<RangeInclusive<u64>> {
    if text.trim().is_empty() {
        return None;
    }
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    let end = |text: &str, open| if text.trim().is_empty() { Some(open) } else { value(text.trim()) };
    Some(end(low, 0)?..=end(high, u64::MAX)?).filter(|range| !range.is_empty())
}

fn sizes(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    range(text, |size| parse_size(size.as_bytes()))
        .ok_or("expected a size or a rising range, such as 24, 1K..4K or 1M..")
}

fn times(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let micros = |time: &str| {
        let units = [("us", 1.0), ("µs", 1.0), ("ms", 1e3), ("s", 1e6), ("", 1e6)];
        let (number, scale) = units.into_iter().find_map(|(unit, scale)| Some((time.strip_suffix(unit)?, scale)))?;
        let number: f64 = number.trim().parse().ok()?;
        if number >= 0.0 { Some((number * scale).round() as u64) } else { None }
    };
    range(text, micros).ok_or("expected a rising range of seconds, such as 1.5..2, 20ms.. or ..500us")
}
