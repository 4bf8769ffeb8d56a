//! `cutrace stats --from --to`.

use serde_json::{Value, json};

use crate::support::{Scratch, Started, TRACES, items, repository};

tests![
    the_figures_are_those_between_the_two_moments,
    a_slow_leak_comes_first_in_a_live_trace_that_has_wrapped,
    what_cannot_be_known_is_said,
];

/// Its phases lie 100 ms apart at least, so the times of their events are sure to differ.
const PHASES: &str = "
    #define APART __attribute__((noinline))
    void *volatile early, *volatile sink;
    APART void before(void) { early = malloc(5000); }
    APART void between(void) { for (volatile int each = 0; each < 3; each++) sink = malloc(100); free(early); }
    APART void after(void) { sink = malloc(7777); }
    int main(void) { before(); usleep(100000); between(); usleep(100000); after(); }";

fn growth(scratch: &Scratch, arguments: &[&str]) -> Value {
    let done = scratch.cutrace(&[&["stats", "--format", "json", TRACES], arguments].concat());
    done.exits(0).json()["processes"][0].take()
}

fn by_function(process: &Value) -> Vec<Value> {
    let row = |each: &Value| json!([each["stack"][0]["function"], each["grown_bytes"], each["grown_blocks"]]);
    items(&process["memory"][0]["stacks"]).iter().map(row).collect()
}

fn the_figures_are_those_between_the_two_moments() {
    let scratch = Scratch::with_app(PHASES, &[]);
    scratch.run(&[], &["./app"]).exits(0);
    let just_before = |size| {
        let first = &scratch.replay(&["--size", size, "--call", "malloc", TRACES], "event")[0];
        format!("{}us", first["micros"].as_u64().unwrap() - 1)
    };
    let (from, to) = (just_before("100"), just_before("7777"));
    let middle = growth(&scratch, &["--from", &from, "--to", &to]);
    assert_eq!(by_function(&middle), [json!(["between", 300, 3]), json!(["before", -5000, -1])]);
    assert_eq!((&middle["memory"][0]["grown_bytes"], &middle["incomplete"]), (&json!(-4700), &Value::Null));
    assert_eq!(by_function(&growth(&scratch, &["--from", &to])), [json!(["after", 7777, 1])]);
    assert_eq!(by_function(&growth(&scratch, &["--from", "-50ms"])), [json!(["after", 7777, 1])]);
    assert_eq!(by_function(&growth(&scratch, &["--to", &from])), [json!(["before", 5000, 1])]);
    assert_eq!(growth(&scratch, &["--from", "0", "--region", "device"])["memory"], json!([]));
    scratch.cutrace(&["stats", "--from", &from, "--to", &to, TRACES]).says("heap, what shrank").says("+3 blocks");
}

fn a_slow_leak_comes_first_in_a_live_trace_that_has_wrapped() {
    let source = std::fs::read_to_string(repository("scripts/workloads/slow_leak.c")).unwrap();
    let scratch = Scratch::with_app(&source, &[]);
    for way in [Scratch::run_command, Scratch::preload_command] {
        let server = Started::new(&mut way(&scratch, &["--max-size", "1M"], &["./app", "30000", "0"]));
        server.wait_for("done");
        // By then the program has only begun to fill its cache, which is a thousand times the leak.
        let process = growth(&scratch, &["--from", "1us"]);
        assert!(process["incomplete"].as_str().unwrap().contains("stands in for 1 µs"), "{process}");
        let first = &process["memory"][0]["stacks"][0];
        assert_eq!(first["stack"][0]["function"], "log_rare_request", "{process}");
        assert_eq!((&first["live_blocks"], &first["live_bytes"]), (&json!(300), &json!(300 * 48)));
        assert_eq!(first["grown_bytes"].as_i64(), first["grown_blocks"].as_i64().map(|blocks| blocks * 48));
        drop(server);
        scratch.remove_traces();
    }
}

fn what_cannot_be_known_is_said() {
    let scratch = Scratch::with_app(PHASES, &[]);
    scratch.run(&["--record", "findings"], &["./app"]).exits(0);
    scratch.cutrace(&["stats", "--from", "0", TRACES]).says("does not know the live memory at two moments");
    scratch.cutrace(&["stats", "--from", "2", "--to", "1", TRACES]).exits(2).says("--from must not be after --to");
    scratch.cutrace(&["stats", "--from", "noon", TRACES]).exits(2).says("expected a time");
}
