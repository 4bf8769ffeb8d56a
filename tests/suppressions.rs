//! Findings that are counted but do not fail a run.

use crate::support::{FINDINGS_STATUS, OVERFLOW, Scratch, TRACES, items};

tests![
    each_key_matches_what_it_names,
    a_bad_line_stops_the_run_before_it_starts,
    generated_rules_hide_only_what_was_there
];

fn each_key_matches_what_it_names() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    for (rule, matches) in [
        ("kind=over*", true),
        ("kind=leak", false),
        ("function=main file=app.c", true),
        ("function=main module=libc.so*", false),
        ("module=a?p call=strcpy", true),
        ("site=copy", true),
        ("site=main", false),
        ("\u{feff}# As saved elsewhere\r\n\r\n  Kind = Overflow\tfunction=\"co*\"  # why\r\n", true),
    ] {
        scratch.write("rules", rule);
        let report = scratch.report_with(&["--suppress", "rules"]);
        let counts = ["suppressed", "findings", "unused_suppressions"].map(|list| items(&report[list]).len());
        assert_eq!(counts, if matches { [1, 0, 0] } else { [0, 1, 1] }, "{rule}");
    }
}

fn a_bad_line_stops_the_run_before_it_starts() {
    let scratch = Scratch::new();
    for (line, complaint) in [
        ("kind=overflaw", "unknown kind `overflaw`"),
        ("fun=main", "unknown key `fun`"),
        ("leak:main", "expected key=pattern"),
        ("function= file=a.c", "`function` has no pattern"),
        ("function=\"f", "a quote is not closed"),
    ] {
        scratch.write("rules", format!("# fine\nkind=leak\n{line}\n"));
        let done = scratch.run(&["--suppress", "rules"], &["echo", "ran"]).exits(2);
        assert_eq!(done.says(&format!("rules, line 3: {complaint}")).stdout, "");
    }
}

fn generated_rules_hide_only_what_was_there() {
    let source = "__attribute__((noinline)) void other(void) { strcpy(malloc(1), \"new\"); puts(\"\"); }
        int main(int c, char **v) { strcpy(malloc(2), \"known\"); if (c > 1) other(); }";
    for flags in [&[][..], &["-s"]] {
        let scratch = Scratch::with_app(source, flags);
        scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
        let generated = scratch.cutrace(&["report", "--format", "suppressions", TRACES]).stdout;
        scratch.write("rules", format!("kind=leak{generated}"));
        scratch.remove_traces();
        scratch.run(&["--suppress", "rules"], &["./app"]).exits(0).says("no findings, 1 suppressed");
        // The trace remembers the file.
        scratch.cutrace(&["report", TRACES]).exits(0);
        scratch
            .run(&["--suppress", "rules"], &["./app", "more"])
            .exits(FINDINGS_STATUS)
            .says("1 finding, 1 suppressed");
    }
}
