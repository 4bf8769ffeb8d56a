//! `cutrace run` as a launcher: statuses, signals, the environment and the output folder.

use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{CUTRACE, FINDINGS_STATUS, OVERFLOW, Scratch, Started, TRACES, finish, items, wait_until};

tests![
    it_ends_as_the_program_did,
    signals_reach_the_program,
    ignored_signals_stay_as_the_caller_set_them,
    a_finding_is_printed_while_the_program_runs,
    other_preloads_and_variables_still_count,
    a_shared_folder_gives_each_run_its_own_report,
    a_daemon_is_left_running_and_readable,
    an_unwritable_folder_costs_one_warning,
    traces_are_private_and_follow_no_symlink,
    the_tree_shows_which_process_failed,
    one_bug_on_many_ranks_is_one_finding,
    a_crash_shows_the_last_calls,
    a_crash_that_no_handler_sees_is_a_finding,
];

/// Overflows, and then waits to be killed.
const LINGERING: &str = "int main(void) { strcpy(malloc(2), \"long\"); puts(\"ready\"); fflush(stdout); pause(); }";

fn it_ends_as_the_program_did() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run(&[], &["sh", "-c", "echo out; exit 7"]).exits(7).stdout, "out\n");
    assert_eq!(scratch.run(&[], &["sh", "-c", "kill -TERM $$"]).status.signal(), Some(libc::SIGTERM));
}

fn signals_reach_the_program() {
    let source = "void leave(int number) { _exit(number); }
        int main(void) { signal(SIGTERM, leave); signal(SIGUSR1, leave); puts(\"ready\"); fflush(stdout); pause(); }";
    let scratch = Scratch::with_app(source, &[]);
    for signal in [Signal::TERM, Signal::USR1] {
        let mut started = Started::new(&mut scratch.run_command(&[], &["./app"]));
        started.wait_for("ready");
        started.signal(signal);
        started.wait().exits(signal.as_raw());
    }
}

fn ignored_signals_stay_as_the_caller_set_them() {
    let scratch = Scratch::new();
    let show = "grep -E 'Sig(Ign|Blk)' /proc/self/status";
    for setup in [":", "trap '' PIPE HUP"] {
        let bare = scratch.exec(&["sh", "-c", &format!("{setup}; {show}")]).exits(0);
        let traced = scratch.exec(&["sh", "-c", &format!("{setup}; \"$0\" run -o {TRACES} {show}"), CUTRACE]).exits(0);
        assert_eq!(traced.stdout, bare.stdout);
    }
}

fn a_finding_is_printed_while_the_program_runs() {
    let scratch = Scratch::with_app(LINGERING, &[]);
    let mut started = Started::new(&mut scratch.run_command(&[], &["./app"]));
    started.wait_for("error: strcpy writes 5 bytes into a 2-byte heap block");
    started.signal(Signal::TERM);
    assert_eq!(started.wait().exits(FINDINGS_STATUS).stderr.matches("strcpy writes").count(), 1);
}

fn other_preloads_and_variables_still_count() {
    let scratch = Scratch::new();
    let mut command = scratch
        .run_command(&["--record", "findings"], &["sh", "-c", "echo $LD_PRELOAD $CUTRACE_RECORD $CUTRACE_ON_ERROR"]);
    command.env("LD_PRELOAD", "libm.so.6").env("CUTRACE_RECORD", "all").env("CUTRACE_ON_ERROR", "clamp");
    finish(&mut command).exits(0).says("/libcutrace.so:libm.so.6 findings clamp\n");
}

fn a_shared_folder_gives_each_run_its_own_report() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    let mut clean =
        Started::new(&mut scratch.run_command(&[], &["sh", "-c", "echo ready; until [ -e go ]; do :; done"]));
    clean.wait_for("ready");
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS);
    scratch.write("go", "");
    clean.wait().exits(0).says("no findings; 1 process,");
    assert_eq!(scratch.report()["findings"][0]["count"], 2);
}

fn a_daemon_is_left_running_and_readable() {
    let source = "int main(void) {
        if (fork()) return 0;
        while (access(\"go\", F_OK)) usleep(1000);
        strcpy(malloc(2), \"long\");
        pause();
    }";
    let scratch = Scratch::with_app(source, &[]);
    let mut started = Started::new(&mut scratch.run_command(&[], &["./app"]));
    started.wait().exits(0);
    scratch.write("go", "");
    wait_until("the daemon's finding is recorded", || scratch.report()["findings"][0]["call"] == "strcpy");
    scratch.cutrace(&["pack", TRACES]).exits(0).says("still running");
}

fn an_unwritable_folder_costs_one_warning() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.write(TRACES, "a file in the folder's place");
    let done = finish(scratch.run_command(&[], &["./app"]).env("TMPDIR", scratch.path("")));
    assert_eq!(done.exits(FINDINGS_STATUS).says("app.c:2").stderr.matches("warning").count(), 1);
}

fn traces_are_private_and_follow_no_symlink() {
    let scratch = Scratch::with_app(LINGERING, &[]);
    scratch.write("precious", "untouched");
    let mut started = Started::new(&mut scratch.run_command(&[], &["./app"]));
    started.wait_for("error:");
    let trace = scratch.traces().remove(0);
    std::fs::remove_file(&trace).unwrap();
    symlink(scratch.path("precious"), &trace).unwrap();
    symlink(scratch.path("precious"), scratch.path("traces/planted.cutrace")).unwrap();
    started.signal(Signal::TERM);
    // Its trace is gone, but the finding was seen.
    started.wait().exits(FINDINGS_STATUS);
    assert_eq!(std::fs::read(scratch.path("precious")).unwrap(), b"untouched");

    scratch.remove_traces();
    scratch.run(&[], &["true"]).exits(0);
    let modes = [scratch.path(TRACES), scratch.traces().remove(0)].map(|path| path.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);
}

fn the_tree_shows_which_process_failed() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.run(&[], &["sh", "-c", "./app; exit 3"]).exits(FINDINGS_STATUS);
    let text = scratch.cutrace(&["report", TRACES]).stdout;
    let line = |end: &str| text.lines().find(|line| line.ends_with(end)).unwrap_or_else(|| panic!("{text}"));
    let indent = |line: &str| line.len() - line.trim_start().len();
    assert!(indent(line("./app  (exited with 0)  <- 1 finding")) > indent(line("'./app; exit 3'  (exited with 3)")));
}

fn one_bug_on_many_ranks_is_one_finding() {
    let source = "int main(int c, char **v) { strcpy(malloc(2), \"all\"); if (*v[1] == '2') memset(malloc(2), 0, 3); }";
    let scratch = Scratch::with_app(source, &[]);
    for (rank, variable) in ["OMPI_COMM_WORLD_RANK", "RANK", "SLURM_PROCID", "PMI_RANK"].into_iter().enumerate() {
        let rank = rank.to_string();
        finish(
            scratch
                .command(&[CUTRACE, "run", "-o", TRACES, "./app", &rank])
                .env(variable, &rank)
                .env("WORLD_SIZE", "4"),
        );
    }
    let ranks: Vec<_> = items(&scratch.report()["findings"]).iter().map(|finding| finding["ranks"].clone()).collect();
    assert_eq!(ranks, [json!([0, 1, 2, 3]), json!([2])]);
    scratch.cutrace(&["report", TRACES]).says("4 times on ranks 0-3").says(", rank 2 on ");
}

fn a_crash_shows_the_last_calls() {
    let scratch = Scratch::with_app("int main(void) { memset(malloc(77), 0, 33); *(volatile int *)8 = 1; }", &[]);
    scratch.run(&[], &["./app"]).exits(FINDINGS_STATUS).says("through a null pointer in main");
    let report = scratch.report();
    let calls: Vec<_> =
        items(&report["findings"][0]["last_calls"]).iter().map(|call| json!([call["call"], call["size"]])).collect();
    assert!(calls.ends_with(&[json!(["malloc", 77]), json!(["memset", 33])]), "{calls:?}");
}

fn a_crash_that_no_handler_sees_is_a_finding() {
    let source = "int main(int argc, char **argv) { sigset_t one = {}; sigaddset(&one, SIGSEGV); \
        sigprocmask(SIG_BLOCK, &one, NULL); strdup(\"last\"); return *argv[argc]; }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.run(&[], &["env", "./app"]).exits(FINDINGS_STATUS).says("last calls").says("strdup");
    let report = scratch.report();
    let [finding] = items(&report["findings"]) else { panic!("{report}") };
    assert_eq!([&finding["kind"], &finding["signal"]], ["crash", "SIGSEGV"]);
    assert!(!scratch.cutrace(&["report", TRACES]).stdout.contains("damaged"));
    scratch.cutrace(&["replay", "--verify", TRACES]).exits(0);
}
