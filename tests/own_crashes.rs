//! Tells a crash inside cutrace from one that follows from a case's damage.
//!
//! A faulty case may crash, so a crash alone proves nothing. Nor does its stack, from which the library drops its
//! own frames. So a case that crashed runs once more under strace, which shows where the processor really was.

use std::os::unix::process::ExitStatusExt;

use libc::{SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGTERM};
use serde_json::Value;

use crate::case_files::case::{Case, Device};
use crate::support::needs::{self, Need};
use crate::support::{Done, Scratch, finish, inside, items};

tests![
    a_crash_in_the_program_is_accepted if can_watch(),
    a_fault_in_the_library_is_not if can_watch(),
    a_signal_is_accepted_only_with_a_cause,
    a_panic_is_not_accepted,
];

const LIBRARY: &str = "libcutrace";
/// The signals that a case may send itself, if its text names them.
const SENT: [(i32, &str); 6] = [
    (SIGALRM, "SIGALRM"),
    (SIGHUP, "SIGHUP"),
    (SIGINT, "SIGINT"),
    (SIGKILL, "SIGKILL"),
    (SIGPIPE, "SIGPIPE"),
    (SIGTERM, "SIGTERM"),
];

/// Fails with the evidence if cutrace crashed or panicked in this run of the case.
pub fn rule_out(case: &Case, traced: &Done, report: &Value) -> Result<(), String> {
    let is_our_panic = |line: &&str| line.contains("panicked at") && !line.contains(case.file_name());
    if let Some(line) = traced.stderr.lines().find(is_our_panic) {
        return Err(line.into());
    }
    // A correct program has no findings, and may do as it likes with its children.
    if case.is_clean() {
        return Ok(());
    }
    let findings = items(&report["findings"]);
    let recorded = items(&report["processes"]).iter().filter_map(|process| process["signal"].as_str());
    for signal in recorded.map(String::from).chain(traced.status.signal().map(name)) {
        if !has_cause(&signal, case, findings) {
            return Err(format!("nothing explains its {signal}"));
        }
    }
    let crashes: Vec<_> = findings.iter().filter(|finding| finding["kind"] == "crash").collect();
    for crash in &crashes {
        // One without a stack was seen by the parent alone: the library's handler did not get to it.
        let is_expected = case.words("expect").contains(&"kind=crash");
        let top = &crash["stack"][0];
        if top["module"].to_string().contains(LIBRARY) || top.is_null() && !is_expected {
            return Err(format!("{} with the top frame {top}", crash["message"]));
        }
    }
    if crashes.is_empty() || case.device == Device::Gpu || can_watch().is_err() {
        return Ok(());
    }
    match last_faulting_frame(case) {
        Some(frame) if frame.contains(LIBRARY) => Err(format!("a fault in {frame}")),
        _ => Ok(()),
    }
}

fn name(signal: i32) -> String {
    let sent = SENT.iter().find(|(number, _)| *number == signal).map(|(_, name)| *name);
    sent.or(cutrace_format::finding::signal_name(signal)).map_or_else(|| format!("signal {signal}"), Into::into)
}

fn has_cause(signal: &str, case: &Case, findings: &[Value]) -> bool {
    if let Some((_, sent)) = SENT.iter().find(|(number, name)| signal == *name || signal == format!("signal {number}"))
    {
        return case.text.contains(sent);
    }
    // Damage that is found afterwards has the outcome `ran`, and the abort follows it.
    if signal == name(SIGABRT) && case.words("options").contains(&"abort") && !findings.is_empty() {
        return true;
    }
    findings.iter().any(|finding| match finding["outcome"].as_str() {
        Some("aborted") if finding["detected"] == "guard-page" => signal == "SIGSEGV" || signal == name(SIGABRT),
        Some("aborted" | "fortify-aborted") => signal == name(SIGABRT),
        // The library reports the first fault alone, and the program's handler may end it by another.
        _ => finding["detected"] == "signal",
    })
}

fn can_watch() -> Need {
    needs::tool(&["strace", "--stack-traces", "--trace=none", "true"])
}

/// The innermost frame at the last signal that an instruction raised. Earlier ones were survived.
fn last_faulting_frame(case: &Case) -> Option<String> {
    let scratch = case.scratch();
    let preloaded = case.with_driver(scratch.preload_command(&case.words("options"), &case.program()));
    let strace = ["strace", "-f", "--stack-traces", "--trace=none", "--signal=SEGV,BUS,ILL,FPE", "-o", "signals"];
    finish(&mut inside(&scratch, &strace, &preloaded));
    let log = std::fs::read_to_string(scratch.path("signals")).unwrap();
    let is_raised = |entry: &&str| !entry.contains("si_code=SI_TKILL") && !entry.contains("si_code=SI_USER");
    let last = log.split("--- SIG").skip(1).filter(is_raised).last()?;
    last.lines().find_map(|line| line.strip_prefix(" > ")).map(Into::into)
}

/// Judges a program that overflows a block and then runs `ending`.
fn judge(ending: &str) -> Result<(), String> {
    let folder = Scratch::new();
    let includes = "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>";
    let main = format!("int main(void) {{ strcpy(malloc(1), \"x\"); void **volatile bad = (void **)8; {ending}; }}");
    folder.write("ending.c", format!("// expect: kind=overflow\n{includes}\n{main}"));
    let case = Case::read(folder.path("ending.c"), None).unwrap();
    let scratch = case.scratch();
    let traced = scratch.preload(&[], &case.program());
    rule_out(&case, &traced, &scratch.report())
}

fn a_crash_in_the_program_is_accepted() {
    assert_eq!(judge("*bad = 0"), Ok(()));
}

fn a_fault_in_the_library_is_not() {
    assert!(judge("posix_memalign(bad, 16, 16)").unwrap_err().contains(LIBRARY));
}

fn a_signal_is_accepted_only_with_a_cause() {
    assert_eq!(judge("raise(SIGKILL)"), Ok(()));
    assert_eq!(judge("raise(9)"), Err("nothing explains its SIGKILL".into()));
}

fn a_panic_is_not_accepted() {
    let message = "thread '<unnamed>' panicked at interpose/src/lib.rs:1:1:";
    assert_eq!(judge(&format!("fputs(\"{message}\", stderr)")), Err(message.into()));
}
