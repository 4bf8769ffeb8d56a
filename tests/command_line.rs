//! Errors of usage, colour, pipes and the unpacking of the library.

use std::os::unix::fs::PermissionsExt;

use cutrace_format::header::VERSION;

use crate::support::{CUTRACE, FINDINGS_STATUS, OVERFLOW, Scratch, TRACES, finish, works};

tests![
    bad_usage_names_the_cause,
    what_is_no_trace_is_refused,
    the_output_never_replaces_a_trace,
    filters_forgive_spaces_and_say_when_nothing_matches,
    every_analysis_says_why_symbols_are_missing,
    a_program_that_cannot_load_the_library_is_no_clean_run,
    control_characters_never_reach_the_terminal,
    colour_can_be_forced_and_forbidden,
    a_closed_pipe_ends_quietly,
    the_library_is_unpacked_where_a_preload_can_name_it,
    sarif_points_at_the_line,
    bash_accepts_the_completions if works(&["bash", "--version"]),
];

fn bad_usage_names_the_cause() {
    let scratch = Scratch::new();
    scratch.cutrace(&["run"]).exits(2).says("PROGRAM");
    scratch.cutrace(&["./app"]).exits(2).says("cutrace run -- PROGRAM");
    scratch.cutrace(&["run", "--", "/"]).exits(2).says("it is a folder");
    scratch.cutrace(&["run", "--sources", CUTRACE, "true"]).exits(2).says("--sources takes a folder");
    scratch.cutrace(&["run", "--", "./absent"]).exits(2).says("cannot run ./absent");
    scratch
        .cutrace(&["run", "--max-size", "lots", "true"])
        .exits(2)
        .says("--max-size cannot be 'lots': expected a size");
    scratch.cutrace(&["run", "--guard-from", "absent", "true"]).exits(2).says("cannot use --guard-from");
    finish(scratch.command(&[CUTRACE, "run", "true"]).env("CUTRACE_ON_ERROR", "stop"))
        .exits(2)
        .says("CUTRACE_ON_ERROR");
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 0, "a run that never started left a folder");
}

fn what_is_no_trace_is_refused() {
    let scratch = Scratch::new();
    scratch.cutrace(&["report", "."]).exits(2).says("holds no .cutrace file");
    scratch.cutrace(&["report", "absent"]).exits(2).says("cannot read absent");
    scratch.write("notes.txt", "some words");
    scratch.cutrace(&["report", "notes.txt"]).exits(2).says("not a cutrace trace");
    scratch.exec(&["mkfifo", "pipe.cutrace"]).exits(0);
    scratch.cutrace(&["report", "pipe.cutrace"]).exits(2).says("not a regular file");
    scratch.run(&[], &["true"]).exits(0);
    let trace = std::fs::read(&scratch.traces()[0]).unwrap();
    for (offset, value, complaint) in [(8, VERSION + 1, "upgrade cutrace"), (24, u32::MAX, "the limit is")] {
        scratch.write("odd", [&trace[..offset], &value.to_le_bytes(), &trace[offset + 4..]].concat());
        scratch.cutrace(&["report", "odd"]).exits(2).says(complaint);
    }
}

fn the_output_never_replaces_a_trace() {
    let scratch = Scratch::new();
    scratch.run(&[], &["true"]).exits(0);
    let trace = scratch.traces().remove(0);
    let (name, before) = (trace.to_str().unwrap(), std::fs::read(&trace).unwrap());
    for command in [&["report"][..], &["stats"], &["replay"], &["diff", TRACES], &["export", "--format", "pprof"]] {
        scratch.cutrace(&[command, &["-o", name, TRACES]].concat()).exits(2).says("is a trace");
    }
    assert_eq!(std::fs::read(&trace).unwrap(), before);
}

fn filters_forgive_spaces_and_say_when_nothing_matches() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["./app"]);
    assert_eq!(scratch.replay(&["--call", "malloc, strcpy", "--size", " 11 .. ", TRACES], "event").len(), 2);
    scratch.cutrace(&["replay", "--call", "mallok", TRACES]).exits(0).says("no event matches");
    assert_eq!(scratch.cutrace(&["replay", "--call", "malloc", TRACES]).exits(0).stderr, "");
    for (flag, value) in [("--call", ""), ("--size", ""), ("--size", "5..1"), ("--time", "nan"), ("--finding", "0")] {
        scratch.cutrace(&["replay", flag, value, TRACES]).exits(2).says("expected a");
    }
}

fn every_analysis_says_why_symbols_are_missing() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["./app"]);
    std::fs::remove_file(scratch.path("app")).unwrap();
    for command in [&["stats"][..], &["replay"], &["diff", TRACES], &["export", "--format", "folded", "-o", "-"]] {
        scratch.cutrace(&[command, &[TRACES]].concat()).exits(0).says("point --symbols at");
    }
}

fn a_program_that_cannot_load_the_library_is_no_clean_run() {
    let scratch = Scratch::with_app("int main(void) { puts(\"ran\"); }", &["-static"]);
    scratch.run(&[], &["./app"]).exits(2).says("statically linked").says("ran");
}

fn control_characters_never_reach_the_terminal() {
    let scratch = Scratch::with_app(
        "int main(int c, char **v) { strcpy(malloc(4), v[1]); if (!fork()) malloc(1); wait(0); }",
        &[],
    );
    let text = "\x1b]0;title\x07\u{9b}2J\r\x7f";
    std::fs::rename(scratch.path("app"), scratch.path("\x1b[2Japp")).unwrap();
    let mut outputs = vec![scratch.run(&[], &["./\x1b[2Japp", text]).exits(FINDINGS_STATUS).stderr];
    for format in ["text", "json", "sarif", "suppressions"] {
        outputs.push(scratch.cutrace(&["report", "--format", format, TRACES]).exits(FINDINGS_STATUS).stdout);
    }
    for (command, format) in [("replay", "text"), ("replay", "jsonl"), ("stats", "text"), ("stats", "json")] {
        outputs.push(scratch.cutrace(&[command, "--format", format, TRACES]).exits(0).stdout);
    }
    for output in outputs {
        assert!(!output.contains(|letter: char| letter.is_control() && letter != '\n'), "{output:?}");
    }
    assert_eq!(scratch.report()["findings"][0]["source"], text);
}

fn colour_can_be_forced_and_forbidden() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["./app"]);
    let mut command = scratch.command(&[CUTRACE, "report", TRACES]);
    finish(command.env("CLICOLOR_FORCE", "1")).says("\x1b[");
    assert!(!finish(command.env("NO_COLOR", "1")).stdout.contains('\x1b'));
}

fn a_closed_pipe_ends_quietly() {
    let scratch = Scratch::new();
    scratch.run(&[], &["true"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = scratch.command(&[CUTRACE, "report", TRACES]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

fn the_library_is_unpacked_where_a_preload_can_name_it() {
    let scratch = Scratch::new();
    scratch.write("a-file", "");
    std::fs::create_dir_all(scratch.path("shared/.cache/cutrace")).unwrap();
    std::fs::set_permissions(scratch.path("shared/.cache/cutrace"), PermissionsExt::from_mode(0o777)).unwrap();
    for (home, is_used) in
        [("plain", true), ("a space", false), ("a:colon", false), ("a-file", false), ("shared", false)]
    {
        let mut command = scratch.command(&[CUTRACE, "lib-path"]);
        command.env_remove("XDG_CACHE_HOME").env("HOME", scratch.path(home)).env("TMPDIR", scratch.path("tmp"));
        let path = std::path::PathBuf::from(finish(&mut command).exits(0).stdout.trim());
        assert!(path.starts_with(scratch.path(if is_used { home } else { "tmp" })), "{path:?}");
        // Each call must mend what the one before has spoilt.
        assert!(std::fs::read(&path).unwrap().starts_with(b"\x7fELF"));
        std::fs::write(path, "spoilt").unwrap();
    }
}

fn sarif_points_at_the_line() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["./app"]);
    let sarif = scratch.cutrace(&["report", "--format", "sarif", TRACES]).exits(FINDINGS_STATUS).json();
    let result = &sarif["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!((&result["ruleId"], &place["artifactLocation"]["uri"]), (&"overflow".into(), &"app.c".into()));
    assert_eq!(place["region"]["startLine"], 2);
}

fn bash_accepts_the_completions() {
    let scratch = Scratch::new();
    scratch.write(
        "completions",
        scratch.cutrace(&["generate", "completions", "bash"]).exits(0).says("--guard-from").stdout,
    );
    scratch.exec(&["bash", "-n", "completions"]).exits(0);
}
