//! A client of the two libraries, written against their first release. It must go on compiling and passing as it
//! is: a change that needs an edit here breaks somebody's program. `scripts/check-api` looks at the other items.

use std::ops::ControlFlow;

use cutrace_format::event::{Entry, Operation};
use cutrace_format::finding::{Kind, Region};
use cutrace_reader::diff::{Diff, Run};
use cutrace_reader::replay::{Block, Change, Event, Gaps, Memory, Moment, Observer, Replay};
use cutrace_reader::report::{Report, json, text};
use cutrace_reader::stats::{Measure, Stats};
use cutrace_reader::symbols::{Search, Symbolizer};
use cutrace_reader::trace::{Ending, Opened, Step, Trace, open_all};

use crate::support::repository;

/// Compiles only while a literal with exactly these fields, of these types, makes the struct.
macro_rules! structure {
    ($name:ident => $($field:ident: $type:ty),* $(,)?) => {
        const _: () = _ = |$($field: $type),*| $name { $($field),* };
    };
}

/// Compiles only while these variants, with exactly these fields, match every value of the enum.
macro_rules! enumeration {
    ($name:ident => $($variant:ident $(($item:ty))? $({ $($field:ident: $type:ty),* })?),* $(,)?) => {
        $(
            $(const _: () = _ = |item: $item| $name::$variant(item);)?
            $(const _: () = _ = |$($field: $type),*| $name::$variant { $($field),* };)?
        )*
        const _: () = _ = |value: $name| match value {
            $($name::$variant { .. } => {})*
        };
    };
}

mod format;
mod reader;

tests![a_client_reads_a_trace_of_version_1, a_client_replays_it, a_client_reports_on_it];

/// `recorded/v1/sample.c` and its child.
fn sample() -> Vec<Trace> {
    let Opened { traces, skipped } = open_all(&[repository("tests/recorded/v1/packed")]).unwrap();
    assert!(skipped.is_empty());
    traces
}

fn symbolizer(traces: &[Trace]) -> Symbolizer {
    Symbolizer::new(Search { symbols: Vec::new(), sources: Vec::new(), download: false }, traces)
}

fn a_client_reads_a_trace_of_version_1() {
    let traces = sample();
    let endings: Vec<_> = traces.iter().map(|trace| (trace.process().pid, trace.records().ending)).collect();
    assert_eq!(endings, [(11778, Some(Ending::Exited(0))), (11780, Some(Ending::Exited(3)))]);

    let child = &traces[1];
    let mut calls = Vec::new();
    for step in child.streams().iter().flat_map(|stream| child.cursor(stream)) {
        match step {
            Step::Entry(Entry::Host(event)) => calls.push((event.site.operation, child.call_name(event.site.call))),
            Step::Entry(Entry::Note(_)) => {}
            Step::Gap(events) => panic!("{events} events are lost"),
        }
    }
    assert_eq!(calls, [(Operation::Free, "free"); 2]);
    let kinds: Vec<_> = child.records().findings.iter().map(|recorded| recorded.finding.kind).collect();
    assert_eq!(kinds, [Kind::DoubleFree]);
}

#[derive(Default)]
struct Tally {
    events: u64,
    sizes_freed: Vec<u64>,
}

impl Observer for Tally {
    /// The tally, and how many blocks were left.
    type Output = (Self, usize);

    fn event(&mut self, _: &Moment, _: Event, _: &Memory) -> ControlFlow<()> {
        self.events += 1;
        ControlFlow::Continue(())
    }

    fn change(&mut self, _: &Moment, change: Change, block: &Block) {
        match change {
            Change::Ended => self.sizes_freed.push(block.size),
            Change::Began | Change::Displaced => {}
        }
    }

    fn finish(self, memory: &Memory, gaps: Gaps) -> Self::Output {
        assert!(gaps.is_complete());
        (self, memory.live().count())
    }
}

fn a_client_replays_it() {
    let traces = sample();
    let [(parent, left_by_parent), (child, left_by_child)] = &Replay::new(&traces).run(|_, _| Tally::default())[..]
    else {
        panic!("expected two processes");
    };
    assert_eq!((parent.events, *left_by_parent, child.events, *left_by_child), (22, 3, 2, 2));
    assert_eq!(child.sizes_freed, [40]);
    assert!(Replay::new(&traces).verify().iter().all(|verdict| verdict.disagreements.is_empty()));
}

/// What `write` writes.
fn written(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn a_client_reports_on_it() {
    let traces = sample();
    let symbols = &symbolizer(&traces);
    let report = &Report::new(&traces, symbols);
    let places: Vec<_> = report.findings.iter().map(|finding| (finding.kind, finding.stack[0].line.unwrap())).collect();
    assert_eq!(places, [(Kind::Overflow, 10), (Kind::DoubleFree, 27), (Kind::UseAfterFree, 32), (Kind::Overflow, 17)]);
    assert!(written(|out| json::write(report, out)).contains("\"double-free\""));
    let printed = written(|out| text::Printer { out, symbolizer: symbols, colour: false }.report(report));
    assert!(printed.contains("strcpy writes 12 bytes"), "{printed}");

    let profiles = &Replay::new(&traces).profile();
    assert_eq!(Stats::new(profiles, symbols, 5).processes[0].events, 22);
    let folded =
        written(|out| cutrace_reader::export::write_folded(out, profiles, symbols, Region::Heap, Measure::Allocated));
    assert!(folded.lines().any(|line| line.ends_with("overflow_in_thread 33")), "{folded}");
    let run = || Run { report, profiles, symbols };
    assert_eq!(Diff::new(run(), run(), 5).unchanged.len(), 4);
}
