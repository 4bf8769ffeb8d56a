//! Each hook against the real function, at exact fit and one byte over; see `programs/every_call.c`.

use serde_json::Value;

use crate::support::{Scratch, items, needs};

tests![
    exact_fits_give_the_real_results,
    one_byte_over_is_one_finding,
    every_fortify_abort_is_explained,
    clamped_calls_do_no_damage,
    aborted_calls_never_return,
    a_32_bit_program_on_a_misaligned_stack_has_the_same_verdicts if needs::library_32(),
    so_has_one_with_64_bit_offsets if needs::library_32(),
    so_has_one_with_64_bit_times if needs::library_32(),
    a_fortified_32_bit_program_is_clamped if needs::library_32(),
];

const FORTIFIED: [&str; 3] = ["-O2", "-fbuiltin", "-D_FORTIFY_SOURCE=3"];
/// Leaves out the calls that cannot be stopped in time.
const STOPPABLE: &str = "stoppable";

fn build(flags: &[&str]) -> Scratch {
    Scratch::with_app(concat!(include_str!("programs/every_call.c"), include_str!("programs/every_structure.c")), flags)
}

/// Each line's words, with the findings of the process that printed it.
fn calls(scratch: &Scratch, stdout: &str) -> Vec<(Vec<String>, Vec<Value>)> {
    let mut findings = items(&scratch.report()["findings"]).to_vec();
    findings.sort_by_key(|finding| finding["pid"].as_u64());
    let by_process = findings.chunk_by(|one, other| one["pid"] == other["pid"]).map(<[Value]>::to_vec);
    let lines: Vec<Vec<_>> = stdout.lines().map(|line| line.split(' ').map(String::from).collect()).collect();
    assert_eq!(
        by_process.clone().count(),
        lines.len(),
        "{stdout}\n{:?}",
        findings.iter().map(|finding| &finding["call"]).collect::<Vec<_>>()
    );
    lines.into_iter().zip(by_process).collect()
}

/// A name that ends in `+` is of a call that reads on until it meets a zero.
fn assert_names_the_call(words: &[String], findings: &[Value]) {
    let ([finding], size) = (findings, words[1].parse::<u64>().unwrap()) else { panic!("{words:?}: {findings:?}") };
    let name = words[0].trim_end_matches('+');
    assert_eq!([&finding["kind"], &finding["call"], &finding["access"]], ["overflow", name, &words[2]], "{words:?}");
    assert_eq!(finding["object"]["size"], size - 1, "{words:?}");
    assert!(
        finding["size"] == size || name != words[0] && finding["size"].as_u64() > Some(size),
        "{words:?}: {finding}"
    );
}

fn exact_fits_give_the_real_results() {
    for flags in [&[][..], &FORTIFIED] {
        let scratch = build(flags);
        for (seed, on_error) in [("1", "continue"), ("2", "clamp"), ("3", "abort")] {
            let program = ["./app", "exact", seed];
            assert_eq!(
                scratch.run(&["--on-error", on_error], &program).exits(0).stdout,
                scratch.exec(&program).exits(0).stdout
            );
        }
    }
}

fn one_byte_over_is_one_finding() {
    check_one_byte_over(&build(&[]));
}

fn check_one_byte_over(scratch: &Scratch) {
    let done = scratch.preload(&[], &["./app", "over", "4"]).exits(0);
    for (words, findings) in calls(scratch, &done.stdout) {
        assert_names_the_call(&words, &findings);
        assert_eq!(words.len(), 5, "{words:?} did not return");
    }
}

fn every_fortify_abort_is_explained() {
    let scratch = build(&FORTIFIED);
    let program = ["./app", "over", "5", STOPPABLE];
    let (bare, done) = (scratch.exec(&program), scratch.preload(&[], &program).exits(0));
    assert!(bare.stderr.matches("buffer overflow detected").count() > 30);
    for ((words, findings), bare) in calls(&scratch, &done.stdout).into_iter().zip(bare.stdout.lines()) {
        assert!(matches!(&findings[..], [finding] if finding["kind"] == "overflow"), "{words:?}: {findings:?}");
        assert_eq!(words.len(), bare.split(' ').count(), "{words:?} ended differently");
    }
}

fn clamped_calls_do_no_damage() {
    check_clamping(&build(&[]));
    check_clamping(&build(&FORTIFIED));
}

fn check_clamping(scratch: &Scratch) {
    let done = scratch.preload(&["--on-error", "clamp"], &["./app", "over", "6", STOPPABLE]).exits(0);
    // A byte that got past the block would be a second finding, at exit.
    for (words, findings) in calls(scratch, &done.stdout) {
        assert_eq!((findings.len(), words.len()), (1, 5), "{words:?}: {findings:?}");
        let writes_text = words[2] == "write"
            && ["str", "stp", "sprintf", "snprintf", "fgets", "gets", "getcwd", "fscanf"]
                .iter()
                .any(|start| words[0].starts_with(start));
        assert!(!writes_text || words[4].ends_with("00"), "{words:?} left no terminator");
    }
}

fn aborted_calls_never_return() {
    let scratch = build(&[]);
    let done = scratch.preload(&["--on-error", "abort"], &["./app", "over", "7", STOPPABLE]).exits(0);
    for (words, findings) in calls(&scratch, &done.stdout) {
        assert_names_the_call(&words, &findings);
        assert_eq!(words.len(), 3, "{words:?} returned");
    }
}

fn check_exact_fits(scratch: &Scratch) {
    let program = ["./app", "exact", "1"];
    assert_eq!(scratch.run(&[], &program).exits(0).stdout, scratch.exec(&program).exits(0).stdout);
    scratch.remove_traces();
}

fn check_32_bits(flags: &[&str]) {
    let scratch = build(&[&["-m32"], flags].concat());
    check_exact_fits(&scratch);
    check_one_byte_over(&scratch);
}

fn a_32_bit_program_on_a_misaligned_stack_has_the_same_verdicts() {
    check_32_bits(&["-mpreferred-stack-boundary=2"]);
}

fn so_has_one_with_64_bit_offsets() {
    check_32_bits(&["-D_FILE_OFFSET_BITS=64"]);
}

fn so_has_one_with_64_bit_times() {
    check_32_bits(&["-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64"]);
}

fn a_fortified_32_bit_program_is_clamped() {
    let scratch = build(&[&["-m32", "-D_FILE_OFFSET_BITS=64"], &FORTIFIED[..]].concat());
    check_exact_fits(&scratch);
    check_clamping(&scratch);
}
