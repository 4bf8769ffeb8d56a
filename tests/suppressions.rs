//! Findings that are counted but do not fail a run.

use crate::support::{FINDINGS_STATUS, OVERFLOW, Scratch, TRACES, items, needs};

tests![
    each_key_matches_what_it_names,
    a_bad_line_stops_the_run_before_it_starts,
    generated_rules_hide_only_what_was_there,
    another_tools_rule_is_translated,
    older_names_and_sites_still_match if needs::tool(&["gfortran", "--version"]),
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
        ("allocated=copy", true),
        ("allocated=\"* <- main\"", true),
        ("allocated=main", false),
        ("variable=*", false),
        ("function=* module=?*", true),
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

fn another_tools_rule_is_translated() {
    let scratch = Scratch::with_app("void lose(void) { puts(strdup(\"x\")); } int main(void) { lose(); }", &["-O0"]);
    let valgrind =
        "# Known\n{\n name\n Memcheck:Leak\n match-leak-kinds: definite\n fun:malloc\n ...\n fun:_Z4losev\n}";
    for (text, format, rule) in [
        (valgrind, "Valgrind", "kind=leak function=lose"),
        ("{\r\n x\r\n Memcheck:Addr4\r\n obj:/usr/lib/libz.so*\r\n}", "Valgrind", "module=libz.so*"),
        ("leak:lose", "LeakSanitizer", "kind=leak function=*lose*"),
        ("leak:^Cache::operator new$", "LeakSanitizer", "kind=leak function=\"Cache::operator new\""),
        ("leak:libfontconfig.so", "LeakSanitizer", "kind=leak module=*libfontconfig.so*"),
        ("interceptor_name:strcpy", "AddressSanitizer", "call=*strcpy*"),
    ] {
        scratch.write("rules", text);
        let done = scratch.run(&["--suppress", "rules"], &["./app"]).exits(2);
        done.says(&format!("this is {format}'s format; the equivalent rule is `{rule}`"));
        scratch.write("rules", rule);
        scratch.run(&["--suppress", "rules"], &["./app"]).exits(0);
    }
}

/// The rules have the names and the sites of the first release.
fn older_names_and_sites_still_match() {
    let fortran = "module grid\ncontains\nsubroutine fill(n)\ninteger, allocatable, volatile :: a(:)\nallocate(a(n))
        a(n + 1) = 1\nend subroutine\nend module\nuse grid\ncall fill(3)\nend";
    let cpp = "template <unsigned long size, class... None> void fill() { memset(malloc(size), 0, 9); }
        int main() { fill<3>(); }";
    let rust = "fn main() { let mut v = Vec::<u8>::with_capacity(3); unsafe { v.as_mut_ptr().add(3).write(1) } }";
    for (compiler, file, source, name, rule) in [
        ("gfortran", "app.f90", fortran, "grid::fill ", "kind=overflow site=__grid_MOD_fill file=app.f90"),
        (
            "g++",
            "app.cpp",
            &format!("#include <cstdlib>\n#include <cstring>\n{cpp}"),
            "fill<3ul>()",
            "site=\"fill<(unsigned long)3, >\"",
        ),
        ("rustc", "app.rs", rust, "app::main ", "kind=overflow site=*alloc::*"),
    ] {
        let scratch = Scratch::new();
        scratch.write(file, source);
        scratch.exec(&[compiler, "-g", file, "-o", "app"]).exits(0);
        scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS).says(name);
        scratch.write("rules", rule);
        scratch.cutrace(&["report", "--suppress", "rules", TRACES]).exits(0);
    }
}
