//! "No findings" is true, or the report says what went unread.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Done, FINDINGS_STATUS, OVERFLOW, Scratch, TRACES, finish, items};

tests![
    a_finding_outlives_whatever_happens_to_the_folder,
    a_removed_trace_keeps_what_only_debug_information_shows,
    a_clean_run_says_that_its_folder_was_removed,
    suppressions_hold_for_a_finding_without_a_trace,
    an_inherited_filter_that_forbids_sockets_kills_nobody,
    a_cut_trace_is_not_clean_and_kills_nobody,
    an_unreadable_trace_is_not_clean_in_any_format,
    a_crash_is_described_after_thousands_of_findings,
    a_repeated_finding_makes_no_system_call if crate::support::needs::tool(&["strace", "-V"]),
    one_call_that_overflows_different_blocks_is_several_findings,
    an_exec_or_a_crash_leaves_a_short_file,
    a_failed_exec_keeps_the_whole_ring,
    a_mistyped_variable_gets_one_warning,
    a_forked_child_keeps_the_caveats_that_bind_it,
];

#[track_caller]
fn says_once(done: &Done, text: &str) {
    assert_eq!(done.stderr.matches(text).count(), 1, "{text:?} in:\n{}", done.stderr);
}

/// Runs its first argument as a command, overflows, and runs its second.
const AROUND: &str =
    "int main(int argc, char **argv) { system(argv[1]); strcpy(malloc(8), \"0123456789\"); system(argv[2]); }";

fn a_finding_outlives_whatever_happens_to_the_folder() {
    let scratch = Scratch::with_app(AROUND, &[]);
    for harm in ["rm -rf traces", "rm traces/*", "rm -rf moved; mv traces moved", "truncate -s 0 traces/app.*"] {
        // Before the collector has seen the trace, and after.
        for harm in [harm.to_string(), format!("sleep 0.1; {harm}")] {
            let before_start = format!("{} 2>&-; ./app : :", harm.replace("app.*", "sh.*"));
            let after_end = format!("./app : :; {harm}");
            for program in
                [["./app", &harm, ":"], ["./app", ":", &harm], ["sh", "-c", &before_start], ["sh", "-c", &after_end]]
            {
                let done = scratch.run(&[], &program).exits(FINDINGS_STATUS).says("app.c:1");
                says_once(&done, "strcpy writes");
                assert_eq!(scratch.report()["findings"][0]["count"], 1, "{program:?}");
                scratch.remove_traces();
            }
        }
    }
}

/// Waits until `cutrace run`, its parent, has mapped its trace.
const UNTIL_COLLECTED: &str = "until grep -q 'traces/app' /proc/$0/maps; do sleep 0.01; done";

/// `./app COMMAND` runs the command once its trace is being collected, and then `rest`.
fn with_collected_app(rest: &str) -> Scratch {
    let source = format!(
        "int main(int argc, char **argv) {{
            char *command, first[16], second[64];
            asprintf(&command, \"sh -c \\\"{}\\\" %d; %s\", getppid(), argv[1]);
            system(command);
            {rest}
        }}",
        UNTIL_COLLECTED.replace('$', "\\\\$")
    );
    Scratch::with_app(&source, &["-O0"])
}

fn a_removed_trace_keeps_what_only_debug_information_shows() {
    let scratch = with_collected_app("memset(first, 0, 17), memset(second, 0, 65);");
    scratch.run(&[], &["./app", "rm -rf traces"]).exits(FINDINGS_STATUS).says("memset writes 65 bytes");
    scratch.cutrace(&["report", TRACES]).exits(FINDINGS_STATUS);
}

fn a_clean_run_says_that_its_folder_was_removed() {
    let scratch = with_collected_app("");
    let done = scratch.run(&[], &["./app", "rm -rf traces"]);
    // The shell's own trace may have been seen and then lost, but not silently.
    assert!(done.status.success() || done.stderr.contains("cannot read"), "{done:?}");
    says_once(&done, "traces were removed or moved during the run");
}

fn suppressions_hold_for_a_finding_without_a_trace() {
    let scratch = Scratch::with_app(OVERFLOW, &[]);
    scratch.write("known", "kind=overflow function=copy\n");
    scratch.run(&["--suppress", "known"], &["sh", "-c", "ulimit -f 0; ./app"]).exits(0).says("1 suppressed");
}

fn an_inherited_filter_that_forbids_sockets_kills_nobody() {
    let jail = "#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        int main(int argc, char **argv) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_socket, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
            };
            prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
            return prctl(PR_SET_SECCOMP, 2L, &(struct sock_fprog){4, rules}) || execv(argv[1], argv + 1);
        }";
    let scratch = Scratch::with_app(AROUND, &[]);
    scratch.compile("gcc", "jail.c", jail, &[]);
    scratch.run(&[], &["./jail", "./app", ":", "echo lived"]).exits(FINDINGS_STATUS).says("lived\n").says("1 finding;");
}

fn a_cut_trace_is_not_clean_and_kills_nobody() {
    let scratch =
        with_collected_app("for (int i = 0; i < 200000; i++) free(strdup(\"busy\")); usleep(50000); puts(\"lived\");");
    for length in [0, 100, 4096, 20_000] {
        let done = scratch.run(&[], &["./app", &format!("truncate -s {length} traces/app.*")]);
        let done = done.exits(2).says("lived").says("does not count as clean");
        assert!(!done.stderr.contains("no findings;"), "{}", done.stderr);
        scratch.cutrace(&["report", TRACES]).exits(2);
        for command in ["stats", "replay", "pack"] {
            assert!(scratch.cutrace(&[command, TRACES]).status.code().is_some());
        }
        scratch.remove_traces();
    }
}

fn an_unreadable_trace_is_not_clean_in_any_format() {
    let scratch = Scratch::new();
    scratch.run(&[], &["true"]).exits(0);
    let whole = std::fs::read(&scratch.traces()[0]).unwrap();
    scratch.remove_traces();
    scratch.run(&[], &["true"]).exits(0);
    assert_eq!(scratch.report()["complete"], true);
    for content in [&b""[..], b"not a trace at all", &whole[..whole.len() / 2], &[&[0; 64], &whole[64..]].concat()] {
        scratch.write("traces/other.cutrace", content);
        let report = |format| scratch.cutrace(&["report", "--format", format, TRACES]).exits(2);
        assert!(!report("text").says("other.cutrace").stdout.contains("no findings;"));
        assert_eq!(report("json").json()["complete"], false);
        assert_eq!(
            report("sarif").says("other.cutrace").json()["runs"][0]["invocations"][0]["executionSuccessful"],
            false
        );
    }
    if !rustix::process::geteuid().is_root() {
        std::fs::set_permissions(scratch.path("traces/other.cutrace"), PermissionsExt::from_mode(0o0)).unwrap();
        scratch.cutrace(&["report", TRACES]).exits(2).says("ermission denied");
    }
}

fn a_crash_is_described_after_thousands_of_findings() {
    let source = "#define TWICE(x) x x
        #define MANY(x) TWICE(TWICE(TWICE(TWICE(TWICE(TWICE(x))))))
        char *block;
        void overflow(void) { MANY(memset(block, 0, 9);) }
        int main(void) {
            block = malloc(8);
            for (int i = 0; i < 2; i++) { MANY(overflow();) overflow(); }
            free(block), free(block);
            return *(volatile int *)8;
        }";
    let scratch = Scratch::with_app(source, &["-O0"]);
    scratch.preload(&[], &["./app"]).says("crash: SIGSEGV");
    let report = scratch.report();
    let kinds: Vec<_> = items(&report["findings"]).iter().map(|finding| &finding["kind"]).collect();
    assert!(kinds.ends_with(&[&"double-free".into(), &"crash".into()]), "{kinds:?}");
    let text = scratch.cutrace(&["report", TRACES]).says("64 findings that are counted but not described");
    assert!(!text.stdout.contains("stderr"));
}

fn a_repeated_finding_makes_no_system_call() {
    let source = "int main(int argc, char **argv) {
        char *block = malloc(8), *freed = strdup(\"freed\");
        free(freed);
        for (int i = 0; i < atoi(argv[1]); i++) strcpy(block, \"0123456789\"), memmove(block, freed, 4), free(freed), memcpy(block, block + 1, 4);
    }";
    let scratch = Scratch::with_app(source, &[]);
    let [preload, output] = [format!("LD_PRELOAD={}", scratch.library()), format!("CUTRACE_OUTPUT={TRACES}")];
    let calls = |repeats: &str| {
        scratch
            .exec(&["strace", "-o", "calls", "-e", "futex", "-E", &preload, "-E", &output, "./app", repeats])
            .exits(0);
        std::fs::read_to_string(scratch.path("calls")).unwrap().lines().count()
    };
    let once = calls("1");
    scratch.remove_traces();
    let often = calls("1000");
    assert!(often < once + 100, "{once} calls, and then {often}");
    let counts: Vec<_> = items(&scratch.report()["findings"]).iter().map(|found| found["count"].clone()).collect();
    assert_eq!(counts, [1000; 4]);
    scratch.cutrace(&["replay", "--verify", TRACES]).exits(0);
}

fn one_call_that_overflows_different_blocks_is_several_findings() {
    let source = "char global[8], other[8];
        int main(void) {
            char *one = malloc(8);
            char *two = malloc(8);
            char *all[] = {one, two, global, other, one, 0};
            for (int i = 0; i < 5; i++) { memset(all[i], 0, 9); if (i == 3) free(one); }
        }";
    let scratch = Scratch::with_app(source, &["-O0"]);
    scratch.preload(&[], &["./app"]);
    let trace = cutrace_reader::trace::Trace::open(&scratch.traces()[0]).unwrap();
    assert_eq!(Vec::from_iter(trace.records().findings.iter().map(|recorded| recorded.count)), [1; 5]);
}

fn an_exec_or_a_crash_leaves_a_short_file() {
    let source = "int main(int argc, char **argv) {
        if (!fork()) execlp(strdup(\"true\"), \"true\", NULL);
        if (!fork()) abort();
        while (wait(0) > 0) {}
        execl(\"/bin/true\", \"true\", NULL);
    }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.preload(&[], &["./app"]).exits(0);
    let lengths: Vec<_> = scratch.traces().iter().map(|trace| trace.metadata().unwrap().len()).collect();
    assert!(lengths.len() == 5 && lengths.iter().all(|length| *length < 1 << 20), "{lengths:?}");
    assert_eq!(scratch.report()["complete"], true);
}

fn a_failed_exec_keeps_the_whole_ring() {
    let source = "#include <errno.h>
        int main(void) {
            if (execl(\"/missing\", \"missing\", NULL) != -1 || errno != ENOENT) return 1;
            for (int i = 0; i < 200000; i++) free(strdup(\"busy\" + i % 4));
        }";
    let scratch = Scratch::with_app(source, &[]);
    assert_eq!(scratch.preload(&[], &["./app"]).exits(0).stderr, "");
    assert_eq!(scratch.report()["processes"][0]["events_lost"], 0);
}

fn a_mistyped_variable_gets_one_warning() {
    let scratch = Scratch::new();
    let program = ["sh", "-c", "/bin/true; env true; CUTRACE_LEAK=1 sh -c '/bin/true; /bin/true'"];
    for launch in [Scratch::run_command, Scratch::preload_command] {
        let mut command = launch(&scratch, &[], &program);
        command.env("CUTRACE_GAURD", "1").env("CUTRACE_TEST_KILLS", "1").env("CUTRACE_PREBUILT_LIBRARY", "x");
        let done = finish(&mut command).exits(0);
        says_once(&done, "ignoring CUTRACE_GAURD, which is no option; did you mean CUTRACE_GUARD?");
        says_once(&done, "did you mean CUTRACE_LEAKS?");
        assert_eq!(done.stderr.matches("warning").count(), 2, "{}", done.stderr);
    }
    says_once(&scratch.preload(&["--on-error", "stop"], &program), "ignoring CUTRACE_ON_ERROR=stop");
}

fn a_forked_child_keeps_the_caveats_that_bind_it() {
    let source = "static char pool[1 << 20], *next = pool;
        void *malloc(size_t size) { return (next += (size + 15) & -16) - ((size + 15) & -16); }
        void free(void *block) {}
        int main(void) { if (!fork()) strcpy(malloc(8), \"child\"); else wait(0); }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.run(&[], &["./app"]).exits(0).says("brings its own malloc, so heap checks were off (in 2 processes)");
}
