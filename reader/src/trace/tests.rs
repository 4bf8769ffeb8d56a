use cutrace_format::event::{Entry, HostEvent, Operation, Site};
use cutrace_format::extension::Extension;
use cutrace_format::finding::Finding;
use cutrace_format::record::{Fork, Record};

use super::*;

const EVENTS: u64 = 60_000;
const FRAME: Frame = Frame { module: 1, address: 0x11a9 };

fn event(number: u64) -> HostEvent {
    let site = Site { operation: Operation::Write, ..Site::default() };
    HostEvent { site, first: number.wrapping_mul(0x9e37_79b9) % 100_000 + 4096, second: 0, size: number }
}

fn sample() -> Vec<u8> {
    let mut builder = TraceBuilder::new(7, Process { pid: 41, ..Process::default() });
    builder.finding(Finding::default(), 3);
    (0..EVENTS).for_each(|number| builder.event(2, event(number)));
    builder.into_bytes()
}

/// Checks that each event is the one written at its position. Returns how many were read and lost.
fn read_all(trace: &Trace) -> (u64, u64) {
    let (mut read, mut lost) = (0, 0);
    for step in trace.streams().iter().flat_map(|stream| trace.cursor(stream)) {
        match step {
            Step::Entry(Entry::Host(host)) => {
                assert_eq!(host, event(read + lost));
                read += 1;
            }
            Step::Gap(events) => lost += events,
            Step::Entry(Entry::Note(_)) => {}
        }
    }
    (read, lost)
}

#[test]
fn what_was_written_comes_back() {
    let trace = Trace::from_bytes(sample()).unwrap();
    assert_eq!((trace.id(), trace.process().pid, trace.records().findings[0].count), (7, 41, 3));
    assert_eq!((trace.events(), trace.events_lost(), trace.damage()), (EVENTS, 0, &[][..]));
    assert_eq!(read_all(&trace), (EVENTS, 0));
    let near_end = trace.cursor_near(&trace.streams()[0], EVENTS - 1);
    assert!((EVENTS / 2..EVENTS).contains(&near_end.position()));
}

#[test]
fn extensions_come_back_with_what_they_extend() {
    let (finding, kind) = (Finding { micros: 9, ..Finding::default() }, [Extension::Kind("uninitialised".into())]);
    let mut builder = TraceBuilder::new(7, Process::default());
    builder.finding(Finding::default(), 1);
    builder.extended_finding(finding.clone(), &kind);
    builder.extension(&Extension::Caveat("a child was not traced".into()));
    let trace = Trace::from_bytes(builder.into_bytes()).unwrap();
    assert_eq!(trace.records().extensions_of(&finding), kind);
    assert_eq!(trace.records().extensions_of(&Finding::default()), []);
    assert_eq!(trace.records().further_caveats().collect::<Vec<_>>(), ["a child was not traced"]);
}

#[test]
fn a_gap_is_counted_where_it_lies() {
    let mut builder = TraceBuilder::new(7, Process::default());
    builder.lose(0, 5);
    builder.event(0, event(5));
    builder.lose(0, 4);
    builder.event(0, event(10));
    let trace = builder.build();
    assert_eq!((read_all(&trace), trace.events_lost()), ((2, 9), 9));
}

#[test]
fn damage_costs_only_the_chunk_that_it_hits() {
    let whole = sample();
    let chunk = Trace::from_bytes(whole.clone()).unwrap().streams[0].chunks[2];
    // The magic, the stream, the first event, a stored size and the content.
    for place in [0, 9, 22, 33, 500] {
        let mut bytes = whole.clone();
        bytes[chunk.offset as usize + place] ^= 0x10;
        let mut trace = Trace::from_bytes(bytes).unwrap();
        trace.verify();
        let lost = chunk.header.commit.events() as u64;
        assert_eq!((read_all(&trace), trace.events_lost()), ((EVENTS - lost, lost), lost), "{place}");
        assert_eq!(trace.damage().len(), 1);
    }
}

#[test]
fn a_cut_is_noticed_even_between_chunks() {
    let whole = sample();
    let chunk = Trace::from_bytes(whole.clone()).unwrap().streams[0].chunks[2];
    for length in [chunk.offset, chunk.offset + 99] {
        let trace = Trace::from_bytes(whole[..length as usize].to_vec()).unwrap();
        assert_eq!(trace.damage(), [Damage::Cut { length, expected: whole.len() as u64 }]);
        assert_eq!((read_all(&trace).0, trace.records().findings.len()), (chunk.header.first_event, 1));
    }
}

#[test]
fn a_damaged_header_loses_nothing_else() {
    let mut bytes = sample();
    bytes[13] ^= 1;
    let trace = Trace::from_bytes(bytes).unwrap();
    assert_eq!((trace.damage(), trace.process().pid, read_all(&trace)), (&[Damage::Header][..], 41, (EVENTS, 0)));
}

#[test]
fn a_cyclic_stack_ends() {
    let mut builder = TraceBuilder::new(7, Process::default());
    builder.record(Record::Stacks { parent: 5, chain: vec![(0, FRAME)] });
    assert_eq!(builder.build().frames(5).count(), MAX_DEPTH);
}

#[test]
fn a_forked_child_sees_its_parents_stacks() {
    let mut parent = TraceBuilder::new(1, Process::default());
    let stack = parent.stack(&[FRAME, Frame::default()]);
    let fork = Some(Fork { parent_trace: 1, epoch: 0 });
    let child = TraceBuilder::new(2, Process { fork, started: 9, ..Process::default() });
    let traces = Trace::link(vec![child.build(), parent.build()]);
    assert_eq!(traces[1].frames(stack).collect::<Vec<_>>(), [FRAME, Frame::default()]);
}
