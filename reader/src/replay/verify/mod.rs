//! Derives the findings of calls again from the events alone, and holds them against the recording.
//!
//! Three things must agree. Each recorded finding's first occurrence is checked in full
//! ([`first`]). The faults of each call are counted, and must lie between what the findings confirm
//! and what they allow. The live heap must equal the allocator's own count.

mod first;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use cutrace_format::event::Census;
use cutrace_format::finding::{Finding, Kind};
use cutrace_format::options::Level;
use cutrace_format::record::Caveat;
use serde::Serialize;

use super::expected::Expected;
use super::family::Families;
use super::judge::Fault;
use super::{Block, Change, Event, Gaps, Memory, Moment, Observer, Replay};
use crate::text::{counted, file_name, lossy};
use crate::trace::{RecordedFinding, Trace};
use first::Standing;
use tally::{Class, Tally};

/// Whether one process's events bear out what it recorded.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The process.
    pub pid: u32,
    /// The events replayed.
    pub events: u64,
    /// Recorded findings that the events show too.
    pub findings_confirmed: u64,
    /// Recorded findings that rest on what no event holds, such as a stack frame's size or a canary.
    pub findings_beyond_events: u64,
    /// The number of live heap blocks, where it was held against the allocator's own count.
    pub live_blocks: Option<u64>,
    /// What could not be checked, and why.
    pub unchecked: Vec<String>,
    /// Empty when the events and the recording agree.
    pub disagreements: Vec<String>,
}

impl Replay<'_> {
    /// Checks each process's recorded findings and final live set against its events.
    pub fn verify(&self) -> Vec<Verdict> {
        self.run(|trace, _| Verifier::new(trace))
    }
}

struct Verifier<'a> {
    trace: &'a Trace,
    families: Families<'a>,
    /// The findings whose first occurrence is still to come.
    expected: Expected<'a>,
    /// By stream: the findings of the call that it is in, and the best that its events made of each so far.
    open: BTreeMap<u32, Vec<(&'a RecordedFinding, Standing)>>,
    tallies: BTreeMap<(&'a str, Class), Tally>,
    faults: Vec<Fault>,
    displaced: u64,
    census: Option<(Census, Census)>,
    verdict: Verdict,
    /// Disagreements that missing events would explain.
    about_memory: Vec<String>,
}

impl<'a> Verifier<'a> {
    fn new(trace: &'a Trace) -> Self {
        let mut verifier = Self {
            trace,
            families: Families::new(trace),
            expected: Expected::default(),
            open: BTreeMap::new(),
            tallies: BTreeMap::new(),
            faults: Vec::new(),
            displaced: 0,
            census: None,
            verdict: Verdict { pid: trace.process().pid, ..Verdict::default() },
            about_memory: Vec::new(),
        };
        for recorded @ RecordedFinding { finding, count } in &trace.records().findings {
            let Some(tally) = verifier.tally_of(finding) else {
                verifier.verdict.findings_beyond_events += 1;
                continue;
            };
            tally.recorded = tally.recorded.saturating_add(*count);
            verifier.expected.add(recorded);
        }
        verifier
    }

    fn tally_of(&mut self, finding: &'a Finding) -> Option<&mut Tally> {
        Some(self.tallies.entry((finding.call.as_deref()?, Class::of_finding(finding)?)).or_default())
    }

    /// Holds the findings of the stream's current call against one of its events.
    fn follow_call(&mut self, moment: &Moment, event: Event, memory: &Memory) -> bool {
        let stream = moment.position.stream;
        if !event.continues() {
            self.close_call(stream);
        }
        let arrived = self.expected.arriving(moment.position, event).into_iter();
        arrived.for_each(|recorded| self.open.entry(stream).or_default().push((recorded, Standing::NoSuchEvent)));
        let name = self.trace.call_name(event.call());
        let Some(open) = self.open.get_mut(&stream) else { return false };
        for (RecordedFinding { finding, .. }, standing) in open {
            if name == "?" || finding.call.as_deref() == Some(name) {
                *standing = first::compare(finding, event, &self.faults, memory).max(standing.clone());
            }
        }
        true
    }

    fn close_call(&mut self, stream: u32) {
        for (RecordedFinding { finding, count }, standing) in self.open.remove(&stream).into_iter().flatten() {
            match standing {
                Standing::Derived | Standing::BlockAgrees => self.verdict.findings_confirmed += 1,
                Standing::Contradicted(ref why) => self.about_memory.push(format!("{}, but {why}", describe(finding))),
                Standing::NoSuchEvent if self.has_events_for(finding) && first::is_about_blocks(finding) => {
                    self.verdict.disagreements.push(format!("{}, but no such call is at its place", describe(finding)));
                }
                Standing::NoSuchEvent | Standing::Beyond => self.verdict.findings_beyond_events += 1,
            }
            if let Some(tally) = self.tally_of(finding).filter(|_| standing == Standing::Derived) {
                tally.confirmed = tally.confirmed.saturating_add(*count);
            }
        }
    }

    fn has_events_for(&self, finding: &Finding) -> bool {
        let needed = if Class::of_finding(finding) == Some(Class::Release) { Level::Allocations } else { Level::All };
        self.trace.process().options.record >= needed
    }

    fn count_faults(&mut self, number: u64, event: Event, has_finding: bool) {
        let own_new = self.trace.records().caveats.iter().any(|caveat| matches!(caveat, Caveat::OwnOperatorNew(_)));
        // The driver's memcpy carries out a CUDA copy that has been judged already.
        let caller = self.trace.frames(event.stack()).next().and_then(|frame| self.trace.module(frame.module));
        let is_drivers = matches!(event, Event::Host(_))
            && caller.is_some_and(|module| file_name(&lossy(&module.path)).starts_with("libcuda.so"));
        for fault in &self.faults {
            let Some(class) = Class::of(fault.kind, fault.access) else { continue };
            let tally = self.tallies.entry((self.trace.call_name(event.call()), class)).or_default();
            tally.possible += 1;
            if fault.certain && !is_drivers && !(own_new && fault.kind == Kind::MismatchedFree) {
                tally.certain += 1;
                if !has_finding {
                    tally.example.get_or_insert((number, *fault));
                }
            }
        }
    }

    fn compare_counts(&mut self) {
        let all_recorded = self.trace.counters().findings_unrecorded == 0;
        if !all_recorded {
            self.verdict.unchecked.push("faults without a finding: some findings found no room in the file".into());
        }
        for ((call, class), tally) in &self.tallies {
            self.about_memory.extend(tally.disagreement(call, *class, all_recorded));
        }
    }

    fn compare_live_set(&mut self) {
        if self.displaced > 0 {
            self.about_memory.push(format!("{} overlapped a later one while live", counted(self.displaced, "block")));
        }
        let Some((recorded, replayed)) = self.census.filter(|(recorded, _)| recorded.exact) else {
            let why = if self.census.is_some() { "other threads were running" } else { "it did not reach exit" };
            return self.verdict.unchecked.push(format!("the live set: {why}"));
        };
        self.verdict.live_blocks = Some(replayed.blocks);
        if recorded != replayed {
            let [recorded, replayed] = [recorded, replayed].map(|Census { blocks, bytes, address_sum, .. }| {
                format!("{} in {} (address sum {address_sum:#x})", counted(bytes, "byte"), counted(blocks, "block"))
            });
            self.about_memory.push(format!("the allocator counted {recorded} at exit, the events leave {replayed}"));
        }
    }
}

impl Observer for Verifier<'_> {
    type Output = Verdict;

    #[inline]
    fn event(&mut self, moment: &Moment, event: Event, memory: &Memory) -> ControlFlow<()> {
        self.verdict.events = moment.number;
        self.faults.clear();
        memory.judge(event, self.families.of(event.call()), &mut self.faults);
        let has_finding =
            !(self.expected.is_empty() && self.open.is_empty()) && self.follow_call(moment, event, memory);
        if !self.faults.is_empty() {
            self.count_faults(moment.number, event, has_finding);
        }
        ControlFlow::Continue(())
    }

    fn change(&mut self, _: &Moment, change: Change, _: &Block) {
        self.displaced += u64::from(change == Change::Displaced);
    }

    fn census(&mut self, recorded: &Census, memory: &Memory) {
        let mut replayed = Census { exact: true, ..Census::default() };
        memory.heap.iter().filter(|block| !block.freed).for_each(|block| replayed.count(block.start, block.size));
        self.census = Some((*recorded, replayed));
    }

    fn finish(mut self, _: &Memory, gaps: Gaps) -> Verdict {
        while let Some(&stream) = self.open.keys().next() {
            self.close_call(stream);
        }
        for RecordedFinding { finding, .. } in std::mem::take(&mut self.expected).into_rest() {
            if self.has_events_for(finding) && first::is_about_blocks(finding) {
                self.about_memory.push(format!("{}, but its stream has no event there", describe(finding)));
            } else {
                self.verdict.findings_beyond_events += 1;
            }
        }
        if let Some(reason) = gaps.cause() {
            self.verdict.unchecked.push(format!("bounds, counts and the live set: {reason}"));
            return self.verdict;
        }
        if self.trace.process().options.record < Level::All {
            self.verdict.unchecked.push("reads and writes: --record allocations keeps none".into());
        }
        self.compare_counts();
        self.compare_live_set();
        self.verdict.disagreements.append(&mut self.about_memory);
        self.verdict
    }
}

fn describe(finding: &Finding) -> String {
    let (call, address) = (finding.call.as_deref().unwrap_or("?"), finding.address.unwrap_or(0));
    let size = finding.size.map_or(String::new(), |size| format!(" of {}", counted(size, "byte")));
    format!("{} in {call}{size} at {address:#x} was recorded", finding.kind.name())
}
