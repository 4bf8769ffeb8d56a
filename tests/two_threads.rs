//! Findings that involve several threads name each, with where it was created.

use serde_json::{Value, json};

use crate::support::{FINDINGS_STATUS, Scratch, TRACES, items};

tests![
    a_double_free_names_both_threads_although_their_stacks_are_alike,
    threads_are_named_if_the_process_ends_while_its_finding_is_printed,
    an_earlier_life_of_the_address_and_later_events_do_not_mislead,
    one_thread_among_others_is_not_named,
];

const PRELUDE: &str = "
    #define APART __attribute__((noinline))
    #define IN_THREAD(function) pthread_t thread; pthread_create(&thread, NULL, function, NULL), pthread_join(thread, NULL)
    char *volatile block, *volatile sink;
    APART void *make(void *unused) { return block = malloc(32); }
    APART void *release(void *unused) { free(block); return unused; }
    APART void *use(void *unused) { strcpy(block, \"late\"); return unused; }
    APART void churn(void) { for (int round = 0; round < 100000; round++) free(sink = malloc(32)); }
    APART void start_maker(void) { IN_THREAD(make); }
    APART void start_first(void) { IN_THREAD(release); }
    APART void start_second(void) { IN_THREAD(release); }";

/// Each thread's roles, and the function that created it.
fn threads(scratch: &Scratch) -> Vec<Value> {
    let row = |thread: &Value| json!([thread["roles"], thread["main"], thread["created"][0]["function"]]);
    items(&scratch.report()["findings"][0]["threads"]).iter().map(row).collect()
}

fn with_main(body: &str) -> Scratch {
    Scratch::with_app(&format!("{PRELUDE}\nint main(void) {{ {body} }}"), &[])
}

fn a_double_free_names_both_threads_although_their_stacks_are_alike() {
    let scratch = with_main("make(NULL), start_first(), start_second(), start_second();");
    let done = scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    let expected = [
        json!([["faulted"], false, "start_second"]),
        json!([["freed"], false, "start_first"]),
        json!([["allocated"], true, null]),
    ];
    assert_eq!(threads(&scratch), expected);
    let [second, first] = [0, 1].map(|index| scratch.report()["findings"][0]["threads"][index]["id"].take());
    assert_ne!(first, second);
    done.says(&format!("in thread {second} at"))
        .says(&format!("freed by thread {first} at"))
        .says("allocated by the main thread at")
        .says(&format!("thread {first} was created by the main thread at"));
    scratch.cutrace(&["report", "--format", "html", TRACES]).says(&format!("Thread {second} was created by"));
}

fn threads_are_named_if_the_process_ends_while_its_finding_is_printed() {
    let scratch = with_main("make(NULL), start_first(), start_second(), usleep(40000);");
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS).says("freed by thread").says("allocated by the main thread");
}

fn an_earlier_life_of_the_address_and_later_events_do_not_mislead() {
    let scratch = with_main(
        "for (int round = 0; round < 50; round++) start_maker(), start_second();
        start_maker(), churn(), start_first(), use(NULL), churn();
        for (int round = 0; round < 50; round++) start_maker(), start_second();",
    );
    scratch.preload(&["--quarantine", "1K"], &["./app"]).exits(0);
    let expected = [
        json!([["faulted"], true, null]),
        json!([["freed"], false, "start_first"]),
        json!([["allocated"], false, "start_maker"]),
    ];
    assert_eq!(threads(&scratch), expected);
}

fn one_thread_among_others_is_not_named() {
    let scratch = with_main("start_maker(), start_first(), make(NULL), release(NULL), use(NULL);");
    let done = scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS).says("  freed at\n");
    assert!(threads(&scratch).is_empty() && !done.stderr.contains("thread"), "{done:?}");
}
