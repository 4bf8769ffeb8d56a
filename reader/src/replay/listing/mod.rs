//! Writes a replay down, as text or as JSON lines.

mod row;
mod select;
mod sink;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::io::{self, Write};
use std::ops::ControlFlow;

use cutrace_format::finding::{Detection, Kind};
use cutrace_format::{CallId, StackId};
use foldhash::HashMap;

pub use select::Filter;

use super::expected::Expected;
use super::family::Families;
use super::judge::Fault;
use super::{Event, Gaps, Memory, Moment, Observer, Replay};
use crate::names::{brief, command};
use crate::symbols::{Location, Symbolizer, user_site, written_call};
use crate::text::{counted, grouped, printable, shell_line};
use crate::trace::{RecordedFinding, Trace};
use row::{Address, Deed};
use select::size_of;
use sink::{Line, Sink};

/// How many resolved stacks are kept for reuse.
const MAX_SHOWN_STACKS: usize = 1 << 16;

/// How a [`Listing`] is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// For a person.
    Text {
        /// Whether to use a terminal's colours.
        colour: bool,
    },
    /// One JSON object a line.
    JsonLines,
}

/// Writes events or live blocks.
pub struct Listing<'a> {
    /// Which events or blocks.
    pub filter: &'a Filter,
    /// In which form.
    pub form: Form,
    /// Whether to give whole stacks instead of call sites.
    pub stacks: bool,
    /// For the names of functions.
    pub symbols: &'a Symbolizer,
}

impl Listing<'_> {
    /// Writes the events in order. A forked child's come at the fork. Returns how many there were.
    pub fn write_events(&self, replay: &Replay, out: &mut dyn Write) -> io::Result<u64> {
        self.write(replay, None, out)
    }

    /// Writes the blocks that are live after each process's event number `event`, or after its last.
    pub fn write_live(&self, replay: &Replay, event: u64, out: &mut dyn Write) -> io::Result<()> {
        self.write(replay, Some(event), out).map(drop)
    }

    fn write(&self, replay: &Replay, live_at: Option<u64>, out: &mut dyn Write) -> io::Result<u64> {
        let sink = RefCell::new(Sink { out, form: self.form, result: Ok(()) });
        let listed = replay.run(|trace, _| Lister::new(self, trace, live_at, &sink));
        sink.into_inner().result.map(|()| listed.iter().sum())
    }
}

struct Lister<'a, 'out> {
    listing: &'a Listing<'a>,
    trace: &'a Trace,
    sink: &'a RefCell<Sink<'out>>,
    live_at: Option<u64>,
    events: u64,
    listed: u64,
    families: Families<'a>,
    faults: Vec<Fault>,
    expected: Expected<'a>,
    /// The kinds of each function's findings, by which a fault is known for a repeat.
    repeatable: HashMap<&'a str, Vec<Kind>>,
    shown_stacks: HashMap<(Option<CallId>, StackId), ShownStack>,
}

/// A stack as it is shown.
struct ShownStack {
    /// As the program wrote it.
    call: String,
    frames: Vec<Location>,
    text: String,
}

impl<'a, 'out> Lister<'a, 'out> {
    fn new(listing: &'a Listing, trace: &'a Trace, live_at: Option<u64>, sink: &'a RefCell<Sink<'out>>) -> Self {
        let (process, events, events_lost) = (trace.process(), trace.events(), trace.events_lost());
        let (pid, parent) = (process.pid, process.parent);
        let command = command(trace);
        sink.borrow_mut().write(&Line::Process { pid, parent, command: &command, events, events_lost }, |out, _| {
            let origin = process.fork.map_or(String::new(), |_| format!(", forked from {parent}"));
            let lost = if events_lost > 0 { format!(", {} lost", grouped(events_lost)) } else { String::new() };
            let (command, events) = (shell_line(&command), counted(events, "event"));
            write!(out, "process {pid}{origin}: {} ({events}{lost})", printable(&command))
        });
        let (mut expected, mut repeatable) = (Expected::default(), HashMap::<_, Vec<_>>::default());
        for recorded @ RecordedFinding { finding, .. } in &trace.records().findings {
            if let (Detection::Call, Some(call)) = (finding.detection, &finding.call) {
                expected.add(recorded);
                repeatable.entry(call.as_str()).or_default().push(finding.kind);
            }
        }
        Self {
            listing,
            trace,
            sink,
            live_at,
            events: 0,
            listed: 0,
            families: Families::new(trace),
            faults: Vec::new(),
            expected,
            repeatable,
            shown_stacks: HashMap::default(),
        }
    }

    fn findings(&mut self, first: &[&RecordedFinding], call: &str, event: Event, memory: &Memory) -> Vec<&'static str> {
        let Some(repeatable) = self.repeatable.get(call) else { return Vec::new() };
        self.faults.clear();
        memory.judge(event, self.families.of(event.call()), &mut self.faults);
        let mut names: Vec<_> = first.iter().map(|recorded| recorded.finding.kind.name()).collect();
        if names.is_empty() {
            let repeats = self.faults.iter().filter(|fault| repeatable.contains(&fault.kind));
            names.extend(repeats.map(|fault| fault.kind.name()));
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    fn shown_stack(&mut self, call: Option<CallId>, stack: StackId) -> &ShownStack {
        let Self { trace, listing, .. } = *self;
        if self.shown_stacks.len() > MAX_SHOWN_STACKS {
            self.shown_stacks.clear();
        }
        self.shown_stacks.entry((call, stack)).or_insert_with(|| {
            let mut frames = listing.symbols.stack(trace, trace.frames(stack));
            let call = call.map_or(String::new(), |call| written_call(trace.call_name(call), &frames));
            if listing.stacks {
                let text = frames.iter().map(|each| format!("\n{:12}{}", "", brief(each))).collect();
                return ShownStack { call, frames, text };
            }
            frames = user_site(&frames).into_iter().cloned().collect();
            ShownStack { call, text: frames.iter().map(|each| format!("  in {}", brief(each))).collect(), frames }
        })
    }

    fn write_blocks(&mut self, memory: &Memory) {
        let (sink, pid, event) = (self.sink, self.trace.process().pid, self.events);
        let (mut blocks, mut bytes) = (0, 0u64);
        for block in memory.live().filter(|block| self.listing.filter.admits_block(block)) {
            (blocks, bytes) = (blocks + 1, bytes.saturating_add(block.size));
            let (address, size, region) = (Address(block.start), block.size, block.region.name());
            let ShownStack { frames: stack, text, .. } = self.shown_stack(None, block.stack);
            sink.borrow_mut().write(&Line::Block { pid, address, size, region, stack }, |out, _| {
                write!(out, "  {address} {region:7} {:>19}{text}", counted(size, "byte"))
            });
        }
        sink.borrow_mut().write(&Line::Live { pid, event, blocks, bytes }, |out, _| {
            let (bytes, blocks) = (counted(bytes, "byte"), counted(blocks, "block"));
            write!(out, "process {pid} has {bytes} live in {blocks} after event {event}")
        });
    }
}

impl Observer for Lister<'_, '_> {
    /// The events written.
    type Output = u64;

    fn event(&mut self, moment: &Moment, event: Event, memory: &Memory) -> ControlFlow<()> {
        if self.live_at.is_some_and(|last| moment.number > last) || self.sink.borrow().result.is_err() {
            return ControlFlow::Break(());
        }
        self.events = moment.number;
        let (trace, sink, filter) = (self.trace, self.sink, self.listing.filter);
        let call = trace.call_name(event.call());
        let first = self.expected.arriving(moment.position, event);
        let wants_written = matches!(event, Event::Cuda(_)) && !filter.calls.is_empty();
        let written = if wants_written { &self.shown_stack(Some(event.call()), event.stack()).call } else { call };
        if !filter.admits(moment, [call, written], event, memory) || self.live_at.is_some() {
            return ControlFlow::Continue(());
        }
        let findings = &self.findings(&first, call, event, memory);
        if filter.findings && findings.is_empty() {
            return ControlFlow::Continue(());
        }
        self.listed += 1;
        let (deed, continues) = (&Deed::new(trace, event, size_of(event, memory)), event.continues());
        let (pid, Moment { number, thread, micros, .. }) = (trace.process().pid, *moment);
        let ShownStack { call, frames: stack, text } = self.shown_stack(Some(event.call()), event.stack());
        let line = Line::Event { pid, event: number, thread, micros, call, continues, deed, findings, stack };
        sink.borrow_mut().write(&line, |out, red| {
            let (seconds, fraction, call) = (micros / 1_000_000, micros % 1_000_000, printable(call));
            let more = if continues { "and " } else { "" };
            write!(out, "{number:>9} {seconds:>3}.{fraction:06}s {pid}/{thread} {call:<10} {more}{deed}")?;
            findings.iter().try_for_each(|kind| write!(out, " {red}[{kind}]{red:#}"))?;
            out.write_all(text.as_bytes())
        });
        ControlFlow::Continue(())
    }

    fn finish(mut self, memory: &Memory, gaps: Gaps) -> u64 {
        if self.live_at.is_some() {
            self.write_blocks(memory);
        }
        if let Some(mut reason) = gaps.reason() {
            let unlisted = memory.unlisted.iter().map(|total| total.blocks).fold(0, u64::saturating_add);
            if self.live_at.is_some() && unlisted > 0 {
                let blocks = counted(unlisted, "more live block");
                reason += &format!("; {blocks} are known by stack alone, and `cutrace stats` has them");
            }
            let pid = self.trace.process().pid;
            self.sink.borrow_mut().write(&Line::Incomplete { pid, reason: &reason }, |out, red| {
                write!(out, "{red}process {pid} is incomplete: {reason}{red:#}")
            });
        }
        self.listed
    }
}
