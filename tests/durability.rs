//! Traces that are killed, wrapped, cut or damaged still give all that is intact.
//!
//! `CUTRACE_TEST_KILLS` sets how many kills are tried.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use cutrace_format::event::{Entry, Note};
use cutrace_reader::report::{Report, json, text};
use cutrace_reader::symbols::Symbolizer;
use cutrace_reader::trace::{Step, Trace};
use rustix::process::{Pid, Signal};

use crate::support::{FINDINGS_STATUS, Scratch, Started, TRACES, wait_until};

tests![
    random_kills_lose_nothing_that_was_committed,
    max_size_holds_and_the_finding_survives,
    each_of_64_threads_comes_back_in_order,
    a_thousand_damaged_traces_give_what_is_intact,
    packing_changes_no_report,
    a_trace_that_is_packed_while_it_is_open_is_read_whole,
];

/// `./app THREADS COPIES` overflows once. Then each thread makes copies whose sizes count up, so that a
/// missing or misplaced event shows, at addresses that do not compress.
const COUNTING: &str = "
    static long copies;
    static void *count(void *unused) {
        char *block = malloc(1 << 16);
        for (unsigned long i = 0, seed = 1; i < copies; i++) {
            seed = seed * 6364136223846793005 + 1442695040888963407;
            memset(block + (seed >> 49), 0, i % 251 + 1);
        }
        return block;
    }
    int main(int c, char **v) {
        pthread_t threads[64];
        strcpy(malloc(2), \"long\");
        copies = atol(v[2]);
        for (int i = 0; i < atoi(v[1]); i++) pthread_create(&threads[i], 0, count, 0);
        for (int i = 0; i < atoi(v[1]); i++) pthread_join(threads[i], 0);
    }";

/// Checks that each thread's copies are in order, and that gaps account for every one that is missing.
/// Returns how many were read.
fn read_in_order(trace: &Trace) -> u64 {
    let (mut read, mut lost) = (0, 0);
    for stream in trace.streams() {
        let (mut cursor, mut thread, mut phases) = (trace.cursor(stream), 0, HashMap::new());
        while let Some(step) = cursor.next() {
            match step {
                Step::Gap(events) => lost += events,
                Step::Entry(Entry::Note(Note::Tick(tick))) => thread = tick.thread,
                Step::Entry(Entry::Host(event)) if trace.call_name(event.site.call) == "memset" => {
                    let phase = (cursor.position() + 251 - event.size) % 251;
                    assert_eq!(*phases.entry(thread).or_insert(phase), phase, "at event {}", cursor.position());
                    read += 1;
                }
                Step::Entry(_) => {}
            }
        }
    }
    assert_eq!(lost + trace.counters().events_unrecorded, trace.events_lost());
    read
}

fn open_only(scratch: &Scratch) -> Trace {
    let mut trace = Trace::open(&scratch.traces()[0]).unwrap();
    trace.verify();
    assert_eq!((trace.damage(), scratch.traces().len()), (&[][..], 1));
    trace
}

fn random_kills_lose_nothing_that_was_committed() {
    // The count in `progress` is raised after each finding and its events, and survives the kill too.
    let source = "#include <fcntl.h>
        int main(void) {
            volatile long *done = mmap(0, 8, PROT_WRITE, MAP_SHARED, open(\"progress\", O_RDWR), 0);
            printf(\"ready\\n\"), fflush(stdout);
            for (char *block = malloc(256), *small = malloc(2); *done < 2000; ++*done) {
                for (int size = 1; size < 251; size++) memset(block, 0, size);
                memset(small, 0, 3), usleep(*done % 16 == 0);
            }
            pause();
        }";
    let scratch = Scratch::with_app(source, &[]);
    let kills = std::env::var("CUTRACE_TEST_KILLS").map_or(9, |kills| kills.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..kills {
        scratch.write("progress", [0; 8]);
        let launch = if round % 3 == 0 { Scratch::preload_command } else { Scratch::run_command };
        let mut started = Started::new(&mut launch(&scratch, &[], &["./app"]));
        started.wait_for("ready");
        let program = Pid::from_raw(Trace::open(&scratch.traces()[0]).unwrap().process().pid as i32).unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        // In turn: a bare preload, the program under the collector, and the collector while it drains or packs.
        let kill_program = || rustix::process::kill_process(program, Signal::KILL).unwrap();
        if round % 6 == 2 {
            started.signal(Signal::KILL);
        }
        kill_program();
        if round % 6 == 5 {
            std::thread::sleep(Duration::from_micros(random.u64(..3_000)));
            started.signal(Signal::KILL);
        }
        started.wait();
        wait_until("the program is gone", || std::fs::File::open(&scratch.traces()[0]).unwrap().try_lock().is_ok());
        let done = u64::from_ne_bytes(std::fs::read(scratch.path("progress")).unwrap().try_into().unwrap());
        let trace = open_only(&scratch);
        let count: u64 = trace.records().findings.iter().map(|recorded| recorded.count).sum();
        assert!((done..=done + 1).contains(&count), "round {round}: {count} findings of {done}");
        let entries = trace.streams().iter().flat_map(|stream| trace.cursor(stream));
        let events = entries.filter(|step| matches!(step, Step::Entry(Entry::Host(_)))).count() as u64;
        assert!(events >= 251 * done && trace.events_lost() == 0, "round {round}: {events} events for {done}");
        scratch.remove_traces();
    }
}

fn max_size_holds_and_the_finding_survives() {
    const COPIES: u64 = 3_000_000;
    let scratch = Scratch::with_app(COUNTING, &[]);
    for launch in [Scratch::run, Scratch::preload] {
        launch(&scratch, &["--max-size", "1M"], &["./app", "1", &COPIES.to_string()]);
        let trace = open_only(&scratch);
        let (read, disk) = (read_in_order(&trace), trace.path().metadata().unwrap().blocks() * 512);
        assert!(read > 0 && trace.events_lost() > 0 && disk < (1 << 20) + (128 << 10), "{read} events in {disk} bytes");
        assert!((COPIES..COPIES + 20).contains(&(read + trace.events_lost())));
        assert_eq!(scratch.report()["findings"][0]["object"]["allocated"][0]["function"], "main");
        scratch.remove_traces();
    }
}

fn each_of_64_threads_comes_back_in_order() {
    let scratch = Scratch::with_app(COUNTING, &[]);
    scratch.run(&[], &["./app", "64", "40000"]).exits(FINDINGS_STATUS);
    let whole = open_only(&scratch);
    assert_eq!((read_in_order(&whole), whole.events_lost()), (64 * 40_000, 0));
    scratch.remove_traces();
    scratch.run(&["--max-size", "2M"], &["./app", "64", "40000"]).exits(FINDINGS_STATUS);
    let wrapped = open_only(&scratch);
    assert!(read_in_order(&wrapped) < 64 * 40_000);
    assert_eq!(wrapped.events() + wrapped.events_lost(), whole.events());
}

fn damage(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    // Most of a live trace is zeros, and most of what matters lies at the start of something.
    let starts: Vec<_> =
        (0..bytes.len()).step_by(8).filter(|at| *at == 0 || bytes[*at..].starts_with(b"\xc7CNK")).collect();
    let reach = [48, 2000][random.usize(..2)];
    let place = (starts[random.usize(..starts.len())] + random.usize(..reach)).min(bytes.len() - 1);
    let end = (place + random.usize(1..300)).min(bytes.len());
    match random.u8(..5) {
        0 => bytes.truncate(place),
        1 => bytes[place] ^= 1 << random.u8(..8),
        2 => bytes[place..end].fill([0, 0xff][random.usize(..2)]),
        3 => random.fill(&mut bytes[place..end]),
        _ => drop(bytes.drain(place..end)),
    }
}

fn a_thousand_damaged_traces_give_what_is_intact() {
    let scratch = Scratch::with_app(COUNTING, &[]);
    let (symbolizer, mut random, mut opened) = (Symbolizer::default(), fastrand::Rng::with_seed(2), 0);
    for launch in [Scratch::run, Scratch::preload] {
        launch(&scratch, &[], &["./app", "2", "1500"]);
        let (original, whole) = (std::fs::read(&scratch.traces()[0]).unwrap(), open_only(&scratch));
        for _ in 0..500 {
            let mut bytes = original.clone();
            damage(&mut bytes, &mut random);
            let Ok(mut trace) = Trace::from_bytes(bytes) else { continue };
            opened += 1;
            trace.verify();
            trace.streams().iter().for_each(|stream| _ = trace.cursor(stream).count());
            let found = &trace.records().findings;
            assert!(found.iter().all(|each| each.finding == whole.records().findings[0].finding));
            assert!(!found.is_empty() || !trace.damage().is_empty(), "a finding was lost without a word");
            let report = Report::new(&[trace], &symbolizer);
            json::write(&report, &mut Vec::new()).unwrap();
            text::Printer { out: &mut Vec::new(), symbolizer: &symbolizer, colour: false }.report(&report).unwrap();
        }
        scratch.remove_traces();
    }
    assert!(opened > 900, "only {opened} opened");
}

fn packing_changes_no_report() {
    let scratch = Scratch::with_app(COUNTING, &[]);
    scratch.preload(&[], &["./app", "2", "100000"]);
    let length = || scratch.traces()[0].metadata().unwrap().len();
    let (report, before) = (scratch.report(), length());
    scratch.cutrace(&["pack", TRACES]).exits(0).says("packed 1 of 1");
    assert_eq!((scratch.report(), read_in_order(&open_only(&scratch))), (report, 200_000));
    assert!(length() < before);
    std::fs::File::options().write(true).open(&scratch.traces()[0]).unwrap().set_len(length() / 2).unwrap();
    scratch.cutrace(&["report", TRACES]).exits(FINDINGS_STATUS).says("the file is cut off").says("strcpy writes");
}

fn a_trace_that_is_packed_while_it_is_open_is_read_whole() {
    let scratch = Scratch::with_app(COUNTING, &[]);
    scratch.preload(&[], &["./app", "2", "100000"]);
    let trace = Trace::open(&scratch.traces()[0]).unwrap();
    scratch.cutrace(&["pack", TRACES]).exits(0).says("packed 1 of 1");
    assert_eq!(read_in_order(&trace), 200_000);
}
