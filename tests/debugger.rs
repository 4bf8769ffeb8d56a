//! `--on-error trap` under gdb.

use crate::support::{Done, FINDINGS_STATUS, Scratch, items, needs};

tests![
    gdb_stops_at_each_faulty_call_and_continues if needs::tool(&["gdb", "--version"]),
    a_fortified_overflow_stops_before_the_abort if needs::tool(&["gdb", "--version"]),
    a_call_that_cannot_be_repeated_is_made_once if needs::tool(&["gdb", "--version"]),
    without_a_debugger_the_program_carries_on,
];

const FAULTY_CALLS: &str = r#"
    #include <fenv.h>
    int main(int count, char **arguments) {
        char *word = malloc(5);
        fesetround(FE_UPWARD);
        strcpy(word, "a");
        strcpy(word, "hello"); // first
        int length = sprintf(word, "%.3f", 1.5 * count); // second
        printf("%.5s has %d characters, rounding %s\n", word, length, fegetround() == FE_UPWARD ? "up" : "changed");
        free(word);
        free(word); // third
        return 0;
    }"#;

fn under_gdb(scratch: &Scratch, commands: &[&str]) -> Done {
    let mut gdb = vec!["gdb", "-nx", "-batch", "-ex", "run"];
    gdb.extend(commands.iter().flat_map(|command| ["-ex", command]));
    gdb.push("./app");
    scratch.run(&["--on-error", "trap"], &gdb)
}

/// The innermost function and the source line of each stop.
fn stops(done: &Done) -> Vec<String> {
    let after_signals = done.stdout.split("received signal SIGTRAP").skip(1);
    after_signals.map(|text| text.lines().skip(1).take(2).collect::<Vec<_>>().join(" ")).collect()
}

fn gdb_stops_at_each_faulty_call_and_continues() {
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-fno-plt"], &["-O2", "-fcf-protection", "-Wl,-z,ibtplt,-z,now"]] {
        let scratch = Scratch::with_app(FAULTY_CALLS, &[flags, &["-g", "-fno-builtin", "-lm"]].concat());
        let done = under_gdb(&scratch, &["print word", "continue", "continue", "continue"]);
        let stops = stops(&done);
        assert_eq!(stops.len(), 3, "{}", done.stdout);
        for (stop, mark) in stops.iter().zip(["// first", "// second", "// third"]) {
            assert!(stop.contains("main (") && stop.contains(mark), "{stop}");
        }
        for wanted in [" \"a\"\n", "1.500 has 5 characters, rounding up", "exited normally"] {
            assert!(done.stdout.contains(wanted), "{}", done.stdout);
        }
        let report = scratch.report();
        assert_eq!(items(&report["findings"]).iter().map(|finding| &finding["count"]).collect::<Vec<_>>(), [1, 1, 1]);
    }
}

fn a_fortified_overflow_stops_before_the_abort() {
    let source = r#"
        int main(int count, char **arguments) {
            char name[4];
            strcpy(name, arguments[0]);
            puts(name);
            sprintf(name, "%d%s", count, arguments[0]);
            puts(name);
        }"#;
    let scratch = Scratch::with_app(source, &["-g", "-O2", "-D_FORTIFY_SOURCE=2"]);
    let done = under_gdb(&scratch, &["continue", "continue"]);
    assert_eq!(stops(&done).len(), 2, "{}", done.stdout);
    assert!(stops(&done).iter().all(|stop| !stop.contains("libcutrace")), "{}", done.stdout);
    assert!(done.stdout.contains("\n1/") && done.stdout.contains("exited normally"), "{}", done.stdout);
}

fn a_call_that_cannot_be_repeated_is_made_once() {
    let source = r#"
        static volatile int calls;
        __attribute__((noinline)) void release(char **block) { calls++; free(*block); }
        char *(*volatile copy)(char *, const char *) = strcpy;
        int main(void) {
            char *word = malloc(5);
            copy(word, "hello");
            printf("%.5s", word);
            release(&word);
            release(&word);
            printf(" after %d calls\n", calls);
        }"#;
    let scratch = Scratch::with_app(source, &["-g", "-O2"]);
    let done = under_gdb(&scratch, &["backtrace", "continue", "continue"]);
    assert_eq!(stops(&done).len(), 2, "{}", done.stdout);
    assert!(stops(&done)[1].contains("main ("), "{}", done.stdout);
    assert!(done.stdout.contains(" in main (") && done.stdout.contains("hello after 2 calls"), "{}", done.stdout);
}

fn without_a_debugger_the_program_carries_on() {
    let scratch = Scratch::with_app(FAULTY_CALLS, &["-fno-builtin", "-lm"]);
    let done = scratch.run(&["--on-error", "trap"], &["./app"]).exits(FINDINGS_STATUS);
    assert!(done.stdout.contains("has 5 characters"), "{}", done.stdout);
}
