//! `replay`, `stats`, `diff` and `export` on what the real library records.

use serde_json::{Value, json};

use crate::support::{CUTRACE, FINDINGS_STATUS, OVERFLOW, Scratch, TRACES, items, works};

tests![
    blocks_that_change_threads_verify,
    a_thread_that_ends_during_the_last_checks_verifies,
    a_child_needs_its_parent_to_verify,
    every_level_of_recording_verifies,
    lost_events_are_owned_up_to,
    a_finding_has_a_history,
    stats_name_who_holds_the_memory,
    a_call_is_sized_by_what_it_moved,
    a_diff_survives_an_edit_and_a_rebuild,
    a_second_bug_in_a_function_is_new,
    a_bug_on_another_block_of_one_wrapper_is_new,
    bad_filters_are_explained,
    a_closed_pipe_ends_a_replay_quietly,
    pprof_reads_the_export if works(&["go", "tool", "-n", "pprof"]),
];

/// Four threads allocate, resize and free through shared slots, and keep one overflow going.
const HANDOVER: &str = "
    char *slots[64];
    void *work(void *seed) {
      for (int round = 0; round < 20000; round++) {
        size_t size = 1 + rand_r((unsigned *)&seed) % (round % 500 ? 200 : 300000);
        char *block = realloc(malloc(size / 2 + 1), size);
        memset(block, 1, size);
        block[size - 1] = 0;
        if (round % 1000 == 0) { char *small = malloc(4); memset(small, 0, 5); free(small); }
        char *other = __atomic_exchange_n(&slots[size % 64], block, __ATOMIC_ACQ_REL);
        if (other) free(realloc(other, strlen(other) + 1 + round % 2 * 8));
      }
    }
    int main(void) {
      pthread_t threads[4];
      for (long each = 0; each < 4; each++) pthread_create(&threads[each], 0, work, (void *)each);
      for (int each = 0; each < 4; each++) pthread_join(threads[each], 0);
    }";

const CHURN: &str = "int main(void) { for (int round = 0; round < 400000; round++) free(malloc(rand() % 4000)); }";

fn verdicts(scratch: &Scratch) -> Vec<Value> {
    scratch.replay(&["--verify", TRACES], "verdict")
}

fn blocks_that_change_threads_verify() {
    let scratch = Scratch::with_app(HANDOVER, &[]);
    scratch.run(&["--quarantine", "4K"], &["./app"]).exits(FINDINGS_STATUS);
    let verdict = &verdicts(&scratch)[0];
    assert_eq!((&verdict["findings_confirmed"], &verdict["unchecked"]), (&json!(1), &json!([])));
    assert_eq!(scratch.replay(&["--findings", TRACES], "event").len(), 80);
}

/// The worker frees blocks while the heap is being counted, and is gone by the time the damage has been reported.
fn a_thread_that_ends_during_the_last_checks_verifies() {
    let source = "char *volatile blocks[500000];
    volatile int is_ending;
    void *work(void *unused) {
      while (!is_ending);
      usleep(300);
      for (int i = 1; i < 10; i++) free(blocks[i * 55555]);
      return 0;
    }
    int main(void) {
      pthread_t thread;
      pthread_create(&thread, 0, work, 0);
      for (int i = 0; i < 500000; i++) blocks[i] = malloc(8), blocks[i][8] ^= i % 1000 == 999;
      is_ending = 1;
    }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.run(&["--sampling", "0"], &["./app"]).exits(FINDINGS_STATUS);
    scratch.cutrace(&["replay", "--verify", TRACES]).exits(0);
}

fn a_child_needs_its_parent_to_verify() {
    let source = "int main(void) {
      char *kept = malloc(111), *early = malloc(222);
      if (!fork()) { free(early); memset(kept, 0, 112); exit(0); }
      wait(0);
      free(kept);
    }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    assert_eq!(verdicts(&scratch)[1]["findings_confirmed"], 1);
    let child = &scratch.report()["processes"][1];
    let live = scratch
        .replay(&["--live-at", "end", "--size", "100..300", "--process", &child["pid"].to_string(), TRACES], "block");
    assert_eq!(live.iter().map(|block| &block["size"]).collect::<Vec<_>>(), [111]);
    assert_eq!(live[0]["stack"][0]["line"], 2);
    scratch.cutrace(&["replay", "--verify", child["trace"].as_str().unwrap()]).exits(0).says("forked from is absent");
}

fn every_level_of_recording_verifies() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    for (level, text) in [("all", "agrees: "), ("allocations", "reads and writes"), ("findings", "keeps no events")] {
        scratch.run(&["--record", level], &["./app"]).exits(FINDINGS_STATUS);
        scratch.cutrace(&["replay", "--verify", TRACES]).exits(0).says(text);
        scratch.remove_traces();
    }
}

fn lost_events_are_owned_up_to() {
    let scratch = Scratch::with_app(CHURN, &[]);
    scratch.preload(&["--max-size", "256K"], &["./app"]).exits(0);
    let commands: [&[&str]; 6] = [
        &["replay", "--verify"],
        &["replay", "--live-at", "end"],
        &["stats"],
        &["diff", TRACES],
        &["report", "--format", "html"],
        &["export", "--format", "perfetto", "-o", "-"],
    ];
    for command in commands {
        scratch.cutrace(&[command, &[TRACES]].concat()).exits(0).says("events lost");
    }
}

fn a_finding_has_a_history() {
    let source = "int main(void) {
      char *other = malloc(9), *block = malloc(10);
      memset(block, 0, 10); memset(other, 0, 9);
      free(block);
      memset(block + 2, 0, 3);
    }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    let history = scratch.replay(&["--finding", "1", TRACES], "event");
    let brief = |event: &Value| json!([event["call"], event["size"], event["stack"][0]["line"], event["findings"]]);
    assert_eq!(
        history.iter().map(brief).collect::<Value>(),
        json!([
            ["malloc", 10, 2, []],
            ["memset", 10, 3, []],
            ["free", 10, 4, []],
            ["memset", 3, 5, ["use-after-free"]]
        ])
    );
    assert_eq!(scratch.replay(&["--address", history[0]["address"].as_str().unwrap(), TRACES], "event"), history);
}

const HOLDERS: &str = "
    #define APART __attribute__((noinline))
    void *volatile kept;
    APART void brief(void) { for (int round = 0; round < 50; round++) free(kept = malloc(20)); }
    APART void large(void) { kept = malloc(1 << 20); }
    APART void names(void) { char local[16]; strcpy(local, \"fourteen chars\"); strcpy(kept = malloc(32), local); }
    int main(void) { brief(); large(); free(kept); names(); }";

fn stats_name_who_holds_the_memory() {
    let scratch = Scratch::with_app(HOLDERS, &[]);
    scratch.run(&[], &["./app"]).exits(0);
    let process = &scratch.cutrace(&["stats", "--format", "json", TRACES]).exits(0).json()["processes"][0];
    let of = |function: &str, field: &str| {
        let stacks = items(&process["memory"][0]["stacks"]);
        stacks.iter().find(|each| each["stack"][0]["function"] == function).unwrap()[field].clone()
    };
    assert_eq!([of("large", "peak_bytes"), of("brief", "temporary"), of("names", "live_bytes")], [1 << 20, 50, 32]);
    let margin = |each: &Value| json!([each["region"], each["spare"], each["site"]["function"]]);
    let margins: Value = items(&process["near_misses"]).iter().map(margin).collect();
    assert_eq!(margins, json!([["stack", 1, "names"], ["heap", 17, "names"]]));
    scratch.cutrace(&["stats", TRACES]).exits(0).says("large (app.c:5)");
    scratch.cutrace(&["export", "--format", "folded", "-o", "-", TRACES]).exits(0).says(";main;large 1048576\n");
}

fn a_call_is_sized_by_what_it_moved() {
    let source = r#"#include <sys/uio.h>
    #include <time.h>
    #include <wchar.h>
    int main(void) {
      char text[100], word[20]; wchar_t wide[20]; int number, ends[2];
      sprintf(text, "%s%n", "twenty-nine characters, all in" + 1, &number);
      snprintf(text, 10, "%d, and a long format", 1234);
      swprintf(wide, 20, L"%d", 123456);
      sscanf("41 seven77 and the rest", "%d %s", &number, word);
      strftime(text, 100, "%Y", &(struct tm){0});
      symlink("target", "a-link-with-a-long-name"); readlink("a-link-with-a-long-name", text, 100);
      pipe(ends);
      writev(ends[1], (struct iovec[]){{text, 5}, {word, 6}}, 2);
      readv(ends[0], (struct iovec[]){{text, 2}, {word, 20}}, 2);
      printf("%s\n", "its output is not in the trace");
    }"#;
    let expected = json!({"sprintf": 30, "snprintf": 10, "swprintf": 28, "sscanf": 12, "strftime": 5,
        "readlink": 6, "writev": 11, "readv": 11, "printf": 0});
    for flags in [&[][..], &["-O2", "-D_FORTIFY_SOURCE=1"]] {
        let scratch = Scratch::with_app(source, flags);
        scratch.run(&[], &["./app"]).exits(0);
        let process = &scratch.cutrace(&["stats", "--format", "json", TRACES]).exits(0).json()["processes"][0];
        for (call, bytes) in expected.as_object().unwrap() {
            let counted = items(&process["calls"]).iter().find(|each| each["call"] == *call).expect(call);
            assert_eq!((&counted["calls"], &counted["bytes"]), (&json!(1), bytes), "{call} with {flags:?}");
        }
    }
}

fn a_second_bug_in_a_function_is_new() {
    let source = "int main(int count, char **words) {
      char *volatile block = malloc(8);
      if (count == 1) memset(block, 0, 9);
      if (count == 2) memset(block, 1, 9);
      memset(block, 2, 8 + count);
    }";
    let scratch = Scratch::with_app(source, &["-O0"]);
    scratch.cutrace(&["run", "-o", "before", "--", "./app"]).exits(FINDINGS_STATUS);
    scratch.run(&[], &["./app", "other"]).exits(FINDINGS_STATUS);
    let diff = scratch.cutrace(&["diff", "--format", "json", "before", TRACES]).exits(FINDINGS_STATUS).json();
    let lines = |list: &str| Value::from_iter(items(&diff[list]).iter().map(|each| each["stack"][0]["line"].clone()));
    assert_eq!(["fixed", "new", "unchanged"].map(lines), [json!([3]), json!([4]), json!([5])]);
}

fn a_bug_on_another_block_of_one_wrapper_is_new() {
    let source = "void *xmalloc(size_t size) { void *block = malloc(size); if (!block) abort(); return block; }
    void first(void) { ((volatile char *)xmalloc(8))[8] = 1; }
    void second(void) { ((volatile char *)xmalloc(8))[8] = 2; }
    int main(int count, char **words) { count == 1 ? first() : second(); }";
    let scratch = Scratch::with_app(source, &["-O0"]);
    scratch.cutrace(&["run", "-o", "before", "--", "./app"]).exits(FINDINGS_STATUS);
    scratch.run(&[], &["./app", "other"]).exits(FINDINGS_STATUS);
    let diff = scratch.cutrace(&["diff", "--format", "json", "before", TRACES]).exits(FINDINGS_STATUS).json();
    assert_eq!(["fixed", "new", "unchanged"].map(|list| items(&diff[list]).len()), [1, 1, 0]);
}

fn a_diff_survives_an_edit_and_a_rebuild() {
    let source = |start: &str, kept: u32, rest: &str| {
        format!(
            "{start}
            #define APART __attribute__((noinline))
            void *volatile sink;
            APART void stays(void) {{ memset(sink = malloc(8), 0, 9); }}
            APART void mended(void) {{ strcpy(sink = malloc(3), \"abc\"); }}
            APART void added(void) {{ sink = malloc(1); free(sink); free(sink); }}
            APART void cache(void) {{ sink = malloc({kept}); }}
            int main(void) {{ stays(); cache(); {rest}(); }}"
        )
    };
    let scratch = Scratch::with_app(&source("", 1000, "mended"), &[]);
    for folder in ["before", "again", "unpacked"] {
        scratch.cutrace(&["run", "-o", folder, "--", "./app"]).exits(FINDINGS_STATUS);
    }
    let same = scratch.cutrace(&["diff", "--format", "json", "before", "again"]).exits(0).json();
    assert_eq!((items(&same["unchanged"]).len(), &same["memory"][0]["stacks"]), (2, &json!([])));

    scratch.cutrace(&["pack", "--with-symbols", "before"]).exits(0);
    scratch.compile("gcc", "app.c", &source("int moves_everything(int x) {\nreturn x * x;\n}\n", 9000, "added"), &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    let [diff, without_symbols] = ["before", "unpacked"].map(|old| {
        let diff = scratch.cutrace(&["diff", "--format", "json", old, TRACES]).exits(FINDINGS_STATUS).json();
        let calls = |list: &str| items(&diff[list]).iter().map(|finding| finding["call"].clone()).collect::<Value>();
        assert_eq!(["new", "fixed", "unchanged"].map(calls), [json!(["free"]), json!(["strcpy"]), json!(["memset"])]);
        diff["memory"][0]["stacks"].clone()
    });
    let grown = json!([diff[0]["functions"][0], diff[0]["old"]["live_bytes"], diff[0]["new"]["live_bytes"]]);
    assert_eq!((grown, items(&diff).len(), items(&without_symbols).len()), (json!(["cache", 1000, 9000]), 3, 1));
    scratch.cutrace(&["diff", "before", TRACES]).says("1 new finding, 1 fixed, 1 unchanged");
}

fn bad_filters_are_explained() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    for (flag, value, text) in [
        ("--size", "4K..1K", "rising range"),
        ("--time", "soon", "such as 1.5..2"),
        ("--address", "0xg", "expected an address"),
        ("--process", "0", "no trace is of process 0"),
        ("--finding", "7", "there is no finding 7"),
        ("--live-at", "peak", "or `end`"),
    ] {
        scratch.cutrace(&["replay", flag, value, TRACES]).exits(2).says(text);
    }
    assert_eq!(
        scratch.replay(&["--time", "..100s", "--size", "12", "--call", "strcpy,free", TRACES], "event").len(),
        1
    );
}

fn a_closed_pipe_ends_a_replay_quietly() {
    let scratch = Scratch::with_app(CHURN, &[]);
    scratch.run(&[], &["./app"]).exits(0);
    for format in ["text", "jsonl"] {
        let script = "\"$0\" replay --format $1 traces | head -n 3";
        let done = scratch.exec(&["bash", "-o", "pipefail", "-c", script, CUTRACE, format]).exits(0);
        assert_eq!((done.stdout.lines().count(), done.stderr.as_str()), (3, ""));
    }
}

fn pprof_reads_the_export() {
    let scratch = Scratch::with_app(HOLDERS, &[]);
    scratch.run(&[], &["./app"]).exits(0);
    scratch.cutrace(&["export", "--format", "pprof", "-o", "app.pb.gz", TRACES]).exits(0);
    let top = scratch.exec(&["go", "tool", "pprof", "-top", "-unit=B", "-tagfocus=region=heap", "app.pb.gz"]).exits(0);
    assert!(top.stdout.lines().any(|line| line.trim().starts_with("1048576B") && line.ends_with(" large")), "{top:?}");
}
