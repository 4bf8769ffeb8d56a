//! The memory profile of a trace that has lost its oldest events, however the process ends.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use crate::case_files::case::{Case, Device};
use crate::support::{FINDINGS_STATUS, Scratch, Started, TRACES, finish, items, repository};

tests![
    live_blocks_outlive_the_wrap_however_the_process_ends,
    a_running_process_has_its_live_blocks,
    blocks_that_change_threads_are_counted_once,
    children_know_what_they_inherited_from_a_parent_that_wraps,
    a_heap_too_large_to_list_has_its_totals,
    a_diff_of_wrapped_runs_has_what_grew,
    device_blocks_outlive_the_wrap,
    a_long_run_keeps_a_history_in_bounded_room,
];

const SMALL_RING: [&str; 2] = ["--max-size", "1M"];

type Way = fn(&Scratch, &[&str], &[&str]) -> Command;
const WAYS: [Way; 2] = [Scratch::run_command, Scratch::preload_command];

/// `churn` makes about 2 MB of events that do not compress.
const PRELUDE: &str = "
    #define APART __attribute__((noinline))
    void *volatile sink, *names[1000], *tables[2];
    APART void cache(size_t size) { sink = malloc(size); }
    APART void name_all(void) { for (int each = 0; each < 1000; each++) names[each] = malloc(24); }
    APART void make_tables(void) { for (int each = 0; each < 2; each++) tables[each] = malloc(1 << 20); }
    APART void late(void) { sink = malloc(777); }
    APART void churn(void) { for (int round = 0; round < 300000; round++) free(sink = malloc(1 + rand() % 2000)); }
    APART void tidy(void) { for (int each = 0; each < 400; each++) free(names[each]); free(tables[0]); late(); }";

const LIFE: &str = r#"
    int main(int count, char **words) {
      cache(50 << 20); name_all(); make_tables(); churn(); tidy();
      if (!strcmp(words[1], "crash")) *(volatile int *)0 = 0;
      if (!strcmp(words[1], "term")) kill(getpid(), SIGTERM), pause();
      if (!strcmp(words[1], "kill")) raise(SIGKILL);
      if (!strcmp(words[1], "exec")) execl("/bin/true", "true", NULL);
      if (!strcmp(words[1], "wait")) write(1, "ready", 5), pause();
    }"#;

fn with_main(main: &str) -> Scratch {
    Scratch::with_app(&[PRELUDE, main].concat(), &[])
}

fn processes(scratch: &Scratch) -> Vec<Value> {
    items(&scratch.cutrace(&["stats", "--format", "json", TRACES]).exits(0).json()["processes"]).into()
}

/// The live blocks and bytes of each function of the program's that allocates, which must be known.
#[track_caller]
fn live(process: &Value, region: &str) -> Value {
    assert!(process["incomplete"].is_string() && process["live_known"] == true, "{}", process["incomplete"]);
    let memory = items(&process["memory"]).iter().find(|memory| memory["region"] == region).unwrap();
    let mut by_function = BTreeMap::<&str, [u64; 2]>::new();
    for stack in items(&memory["stacks"]).iter().filter(|stack| stack["live_blocks"] != 0) {
        let innermost = &stack["stack"][0];
        if innermost["module"].as_str().is_some_and(|module| !module.contains(".so")) {
            let [blocks, bytes] = by_function.entry(innermost["function"].as_str().unwrap()).or_default();
            *blocks += stack["live_blocks"].as_u64().unwrap();
            *bytes += stack["live_bytes"].as_u64().unwrap();
        }
    }
    json!(by_function)
}

fn after_tidying() -> Value {
    json!({"cache": [1, 50 << 20], "name_all": [600, 600 * 24], "make_tables": [1, 1 << 20], "late": [1, 777]})
}

fn live_blocks_outlive_the_wrap_however_the_process_ends() {
    let scratch = with_main(LIFE);
    for way in WAYS {
        for ending in ["exit", "crash", "term", "kill", "exec"] {
            finish(&mut way(&scratch, &SMALL_RING, &["./app", ending]));
            let process = &processes(&scratch)[0];
            assert_eq!(live(process, "heap"), after_tidying(), "{ending}");
            assert!(process["memory"][0]["peak_bytes"].as_u64() >= Some(52 << 20), "{ending}");
            if ending == "exit" {
                let folded = ["export", "--format", "folded", "--measure", "live", "-o", "-", TRACES];
                let folded = scratch.cutrace(&folded).exits(0).says(";main;cache 52428800\n");
                assert!(folded.stdout.starts_with("app;") && folded.stderr.is_empty(), "{folded:?}");
                scratch.cutrace(&["stats", TRACES]).says("peak of at least 52").says("heap, live at the end\n");
                let blocks = scratch.replay(&["--live-at", "end", "--size", "24", TRACES], "block");
                assert_eq!(blocks.len(), 600);
            }
            scratch.remove_traces();
        }
    }
}

fn a_running_process_has_its_live_blocks() {
    let scratch = with_main(LIFE);
    for way in WAYS {
        let running = Started::new(&mut way(&scratch, &SMALL_RING, &["./app", "wait"]));
        running.wait_for("ready");
        // A collector may still be dropping old chunks from under the reader.
        crate::support::wait_until("the trace is at rest", || processes(&scratch)[0]["live_known"] == true);
        assert_eq!(live(&processes(&scratch)[0], "heap"), after_tidying());
        drop(running);
        scratch.remove_traces();
    }
}

fn blocks_that_change_threads_are_counted_once() {
    let scratch = with_main(
        "void *shared[64];
        APART void *hand_over(void *seed) {
          for (int round = 0; round < 100000; round++) {
            int at = rand_r((unsigned *)&seed) % 64;
            free(__atomic_exchange_n(&shared[at], malloc(100 + at), __ATOMIC_ACQ_REL));
          }
        }
        int main(void) {
          pthread_t threads[4];
          cache(1000);
          for (long each = 0; each < 4; each++) pthread_create(&threads[each], 0, hand_over, (void *)each);
          for (int each = 0; each < 4; each++) pthread_join(threads[each], 0);
        }",
    );
    // The smaller ring has fewer slots than there are threads.
    for (way, size) in [(WAYS[0], "256K"), (WAYS[1], "1M")] {
        finish(&mut way(&scratch, &["--max-size", size], &["./app"])).exits(0);
        let expected = json!({"cache": [1, 1000], "hand_over": [64, (100..164).sum::<u64>()]});
        assert_eq!(live(&processes(&scratch)[0], "heap"), expected);
        scratch.remove_traces();
    }
}

fn children_know_what_they_inherited_from_a_parent_that_wraps() {
    let scratch = with_main(
        "int main(void) {
          cache(50 << 20); name_all(); make_tables();
          if (!fork()) tidy(), exit(0);
          wait(0);
          if (!fork()) tidy(), raise(SIGKILL);
          wait(0); churn();
          if (!fork()) churn(), tidy(), _exit(0);
          wait(0); churn(); tidy();
        }",
    );
    for way in WAYS {
        finish(&mut way(&scratch, &SMALL_RING, &["./app"])).exits(0);
        let all: Vec<_> = processes(&scratch).iter().map(|process| live(process, "heap")).collect();
        assert_eq!(all, vec![after_tidying(); 4]);
        scratch.remove_traces();
    }
}

fn a_heap_too_large_to_list_has_its_totals() {
    let scratch = with_main(
        "void **nodes;
        APART void grow(void) { for (int each = 0; each < 120000; each++) { void **node = malloc(8); *node = nodes; nodes = node; } }
        int main(int count, char **words) {
          grow(); make_tables(); churn(); churn(); free(tables[0]);
          for (int each = 0; each < 120000; each++) { void **node = nodes; nodes = *node; if (each % 2) free(node); }
          if (count > 1) raise(SIGKILL);
        }",
    );
    scratch.preload(&["--max-size", "2M"], &["./app"]).exits(0);
    let expected = json!({"grow": [60_000, 480_000], "make_tables": [1, 1 << 20]});
    assert_eq!(live(&processes(&scratch)[0], "heap"), expected);
    scratch.remove_traces();

    scratch.preload(&["--max-size", "2M"], &["./app", "killed"]);
    let process = &processes(&scratch)[0];
    let reason = process["incomplete"].as_str().unwrap();
    let (_, rest) = reason.split_once("still includes ").unwrap_or_else(|| panic!("{reason}"));
    let included: u64 = rest.split(' ').next().unwrap().replace(',', "").parse().unwrap();
    let counted = process["memory"][0]["live_blocks"].as_u64().unwrap();
    assert_eq!((counted - included, &process["live_known"]), (60_001, &json!(false)));
}

fn a_diff_of_wrapped_runs_has_what_grew() {
    let scratch = with_main("int main(int count, char **words) { cache(count * 1000); name_all(); churn(); }");
    scratch.cutrace(&["run", "-o", "before", "--max-size", "1M", "--", "./app"]).exits(0);
    scratch.run(&SMALL_RING, &["./app", "more"]).exits(0);
    let diff = scratch.cutrace(&["diff", "--format", "json", "before", TRACES]).exits(0).json();
    let grown = &diff["memory"][0]["stacks"][0];
    let grown = json!([grown["functions"][0], grown["old"]["live_bytes"], grown["new"]["live_bytes"]]);
    assert_eq!((grown, items(&diff["incomplete"]).len()), (json!(["cache", 1000, 2000]), 2));
    let text = scratch.cutrace(&["diff", "before", TRACES]).exits(0).stdout;
    let is_marked = |title| text.lines().find(|line| line.contains(title)).unwrap().ends_with("(incomplete)");
    assert_eq!(["at the peak", "live at the end", "allocations"].map(is_marked), [true, false, true], "{text}");
    assert!(!text.contains("allocations:"), "{text}");
}

fn device_blocks_outlive_the_wrap() {
    let case = Case::read(repository("tests/cuda/driver/clean-long-lived-blocks.c"), Some(Device::StandIn)).unwrap();
    for (way, ending) in WAYS.into_iter().zip(["exit", "kill"]) {
        let scratch = case.scratch();
        let done = finish(&mut case.with_driver(way(&scratch, &["--max-size", "256K"], &["./case", ending])));
        assert_ne!(done.status.code(), Some(FINDINGS_STATUS), "{done:?}");
        let process = &processes(&scratch)[0];
        assert_eq!(live(process, "device"), json!({"weights": [2, 6000], "segment": [1, 2 << 20]}));
        assert_eq!(live(process, "pinned"), json!({"staging": [2, 4096 + 500]}));
        assert_eq!(live(process, "managed"), json!({"shared": [1, 700]}));
    }
}

fn a_long_run_keeps_a_history_in_bounded_room() {
    let scratch = with_main("int main(void) { for (int round = 0; round < 12; round++) cache(1 << 20), churn(); }");
    scratch.preload(&["--max-size", "256K"], &["./app"]).exits(0);
    let traces = cutrace_reader::trace::open_all(&[scratch.path(TRACES)]).unwrap().traces;
    let profile = cutrace_reader::replay::Replay::new(&traces).profile().remove(0);
    let mut mebibytes: Vec<_> = profile.timeline.steps().map(|(_, levels)| levels[0] >> 20).collect();
    mebibytes.dedup();
    assert!(mebibytes.is_sorted() && mebibytes.len() >= 5 && mebibytes.last() == Some(&12), "{mebibytes:?}");
    assert!(scratch.traces()[0].metadata().unwrap().len() < 2 << 20);
}
