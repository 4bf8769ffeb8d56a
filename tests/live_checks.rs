//! `cutrace check`: running processes check their heaps, and carry on.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::support::{Done, FINDINGS_STATUS, Scratch, Started, TRACES, items, repository, wait_until, works};

tests![
    an_idle_server_gives_its_overrun_and_its_leak_and_serves_again,
    blocking_calls_neither_fail_nor_start_over,
    threads_that_live_in_malloc_are_not_accused,
    a_thread_that_is_stuck_inside_a_hook_still_checks,
    signals_that_come_during_a_check_still_end_a_call,
    children_are_checked_and_an_exec_is_not_hit,
    a_child_without_a_trace_is_named,
    a_process_that_inherits_the_signal_as_ignored_is_reached_all_the_same,
    a_sandbox_is_checked_or_refused_and_lives,
    a_stopped_or_ended_process_is_an_error,
    only_the_owner_may_check if rustix::process::geteuid().is_root() && works(&["setpriv", "--version"]),
    a_server_that_changes_its_user_is_checked if rustix::process::geteuid().is_root(),
];

type Way = fn(&Scratch, &[&str], &[&str]) -> Command;
const WAYS: [Way; 2] = [Scratch::run_command, Scratch::preload_command];
const READY: &str = "#define READY write(1, \"ready\", 5)\n";

fn with_program(name: &str) -> Scratch {
    let source = std::fs::read_to_string(repository("tests/programs").join(name)).unwrap();
    Scratch::with_app(&source, &["-lm"])
}

fn with_source(source: &str) -> Scratch {
    Scratch::with_app(&[READY, source].concat(), &[])
}

fn start(scratch: &Scratch, program: &[&str]) -> Started {
    let started = Started::new(&mut scratch.preload_command(&[], program));
    started.wait_for("ready");
    started
}

fn check(scratch: &Scratch, options: &[&str]) -> Done {
    scratch.cutrace(&[&["check", "--format", "json", TRACES], options].concat())
}

fn summary(report: &Value) -> Vec<Value> {
    let row = |each: &Value| {
        json!([each["kind"], each["object"]["allocated"][0]["function"], each["count"], each["leaked"]["bytes"]])
    };
    items(&report["findings"]).iter().map(row).collect()
}

fn an_idle_server_gives_its_overrun_and_its_leak_and_serves_again() {
    let scratch = with_program("small_server.c");
    for way in WAYS {
        let mut server = Started::new(&mut way(&scratch, &[], &["./app"]));
        server.wait_for("ready");
        let mut client = BufReader::new(UnixStream::connect(scratch.path("socket")).unwrap());
        let mut ask = |line: &str| {
            let mut answer = String::new();
            client.get_mut().write_all(line.as_bytes()).and_then(|()| client.read_line(&mut answer)).unwrap();
            assert_eq!(answer, "ok\n");
        };
        ask("hello\n");
        check(&scratch, &["--leaks"]).exits(0).says("checked: app (pid");

        ask("overrun\n");
        ask("leak\n");
        let overrun = json!(["overflow", "load_settings", 1, null]);
        assert_eq!(summary(&check(&scratch, &[]).exits(FINDINGS_STATUS).json()), std::slice::from_ref(&overrun));
        for _ in 0..2 {
            let report = check(&scratch, &["--leaks"]).exits(FINDINGS_STATUS).json();
            assert_eq!(summary(&report), [overrun.clone(), json!(["leak", "forget_session", 1, 100])]);
            assert!(items(&report["findings"]).iter().all(|finding| finding["detected"] == "check"));
        }
        ask("leak\n");
        scratch.cutrace(&["check", "--leaks", TRACES]).says("came to light at a check of the running process");
        let pid = scratch.report()["processes"][0]["pid"].take();
        assert_eq!(std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().count(), 1);

        ask("quit\n");
        server.wait();
        assert_eq!(summary(&scratch.report()), [overrun, json!(["leak", "forget_session", 2, 200])]);
        scratch.remove_traces();
    }
}

/// Each check interrupts every thread, so a wait that started over each time would never end.
fn blocking_calls_neither_fail_nor_start_over() {
    let scratch = with_program("sleepers.c");
    let mut sleepers = start(&scratch, &["./app"]);
    wait_until("the timed waits have ended", || {
        let done = check(&scratch, &["--leaks"]);
        assert!(done.status.success(), "{done:?}\n{}", sleepers.stdout());
        sleepers.stdout().contains("timed out")
    });
    sleepers.signal(Signal::USR1);
    sleepers.wait().exits(0).says("undisturbed");
}

fn threads_that_live_in_malloc_are_not_accused() {
    let scratch = with_source(
        "void *_Atomic shared[256];
        void *churn(void *rounds) {
          for (unsigned seed = (long)rounds, round = 0; round < (long)rounds; round++) {
            size_t size = rand_r(&seed) % 64 ? rand_r(&seed) % 600 : rand_r(&seed) % (3 << 20);
            void **block = realloc(calloc(1, 8 + size / 2), 8 + size);
            *block = strdup(\"held by one block\");
            if ((block = __atomic_exchange_n(&shared[rand_r(&seed) % 256], block, __ATOMIC_SEQ_CST))) free(*block), free(block);
          }
          return NULL;
        }
        int main(void) {
          pthread_t thread;
          pthread_create(&thread, NULL, churn, (void *)-1L);
          READY;
          for (long round = 0;; round++) pthread_create(&thread, NULL, churn, (void *)(round % 500)), pthread_join(thread, NULL);
        }",
    );
    let _busy = start(&scratch, &["./app"]);
    for _ in 0..10 {
        check(&scratch, &["--leaks"]).exits(0);
    }
}

/// The handler of a fault in `realloc`'s copy never returns.
fn a_thread_that_is_stuck_inside_a_hook_still_checks() {
    let scratch = with_source(
        "char *volatile small;
        void stay(int signal) { READY; pause(); _exit(1); }
        int main(void) {
          (small = malloc(8))[8] = 1;
          char *pages = aligned_alloc(4096, 8192);
          signal(SIGSEGV, stay);
          mprotect(pages + 4096, 4096, PROT_NONE);
          small = realloc(pages, 100000);
        }",
    );
    let _stuck = start(&scratch, &["./app"]);
    for _ in 0..2 {
        let report = check(&scratch, &["--leaks"]).exits(FINDINGS_STATUS).says("checked: app").json();
        assert_eq!(summary(&report), [json!(["overflow", "main", 1, null])]);
    }
}

/// The second thread sends its signal while the first is in the handler, where that has to wait.
fn signals_that_come_during_a_check_still_end_a_call() {
    let scratch = with_source(
        "#include <errno.h>
        pthread_t first;
        void nothing(int signal) {}
        volatile int is_ready;
        void *volatile sink;
        void *send_during_check(void *unused) {
          while (!is_ready) usleep(1000);
          for (char line[200];;) {
            FILE *status = fopen(\"/proc/self/status\", \"r\");
            while (fgets(line, sizeof line, status))
              if (!strncmp(line, \"SigBlk:\\tff\", 10)) return pthread_kill(first, SIGUSR1), unused;
            fclose(status);
          }
        }
        int main(int count, char **words) {
          int ends[2];
          for (int each = 0; each < 300000; each++) sink = malloc(40);
          pipe(ends), first = pthread_self();
          sigaction(SIGUSR1, &(struct sigaction){.sa_handler = nothing}, NULL);
          pthread_create(&(pthread_t){0}, NULL, send_during_check, NULL);
          is_ready = 1, READY;
          if ((count > 1 ? pause() : read(ends[0], ends, 1)) == -1 && errno == EINTR) puts(\"interrupted\"), fflush(stdout);
          for (;;) pause();
        }",
    );
    for program in [&["./app"][..], &["./app", "pause"]] {
        let waiting = start(&scratch, program);
        wait_until("the signal has ended the call", || {
            check(&scratch, &[]).exits(0);
            waiting.stdout().contains("interrupted")
        });
        drop(waiting);
        scratch.remove_traces();
    }
}

/// The parent execs itself again and again, and the signal would be fatal to a program that has only just started.
fn children_are_checked_and_an_exec_is_not_hit() {
    let scratch = with_source(
        "char *volatile block;
        int main(int count, char **words) {
          if (count == 1 && !fork()) (block = malloc(8))[8] = 1, READY, pause(), _exit(1);
          if (!access(\"stop\", F_OK)) return 0;
          usleep(50000);
          execl(\"./app\", \"./app\", \"again\", NULL);
        }",
    );
    let mut parent = start(&scratch, &["./app"]);
    for _ in 0..5 {
        assert_eq!(
            summary(&check(&scratch, &[]).exits(FINDINGS_STATUS).json()),
            [json!(["overflow", "main", 1, null])]
        );
    }
    scratch.write("stop", "");
    parent.wait().exits(0);
}

/// The child calls no hooked function.
fn a_child_without_a_trace_is_named() {
    let scratch = with_source("int main(void) { if (fork()) READY; alarm(20), pause(); }");
    let _parent = start(&scratch, &["./app"]);
    let done = check(&scratch, &[]).exits(2).says("checked: app");
    assert_eq!(done.stderr.matches("too little since its fork").count(), 1, "{done:?}");
}

/// `posix_spawn` leaves it so. The program then sleeps, spins, waits for every signal, or handles `SIGSYS` itself.
fn a_process_that_inherits_the_signal_as_ignored_is_reached_all_the_same() {
    let scratch = with_source(
        "#include <spawn.h>
        char *volatile block;
        int main(int count, char **words) {
          if (count == 2) return posix_spawn(&(pid_t){0}, words[0], NULL, NULL, (char *[]){words[0], words[1], \"\", NULL}, environ);
          sigset_t all;
          sigfillset(&all), (block = malloc(8))[8] = 1;
          if (!strcmp(words[1], \"waits\")) sigprocmask(SIG_BLOCK, &all, NULL), READY, sigwaitinfo(&all, NULL), _exit(1);
          if (!strcmp(words[1], \"handles\")) signal(SIGSYS, _exit);
          READY;
          if (!strcmp(words[1], \"spins\")) for (;;);
          usleep(1000000000);
        }",
    );
    for manner in ["sleeps", "spins", "waits", "handles"] {
        let _child = start(&scratch, &["./app", manner]);
        for _ in 0..2 {
            check(&scratch, &[]).exits(FINDINGS_STATUS).says("checked: app");
        }
        scratch.remove_traces();
    }
}

fn a_sandbox_is_checked_or_refused_and_lives() {
    let scratch = with_source(
        "#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
        char *volatile block;
        int main(int count, char **words) {
          struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_ABS, 0), ALLOW(SYS_write), ALLOW(SYS_futex), ALLOW(SYS_mmap), ALLOW(SYS_pause),
            ALLOW(count > 1 ? SYS_rt_sigreturn : SYS_write), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
          };
          (block = malloc(8))[8] = 1;
          prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof rules / sizeof *rules, rules});
          READY, pause(), _exit(1);
        }",
    );
    for (program, status, words) in [
        (&["./app"][..], 2, "was not checked: its seccomp filter"),
        (&["./app", "with sigreturn"], FINDINGS_STATUS, "there was no leak search"),
    ] {
        let mut sandboxed = start(&scratch, program);
        check(&scratch, &["--leaks"]).exits(status).says(words);
        sandboxed.signal(Signal::TERM);
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&sandboxed.wait().status), Some(libc::SIGTERM));
        scratch.remove_traces();
    }
}

fn a_stopped_or_ended_process_is_an_error() {
    let scratch = with_source("int main(void) { READY, pause(); }");
    let mut idle = start(&scratch, &["./app"]);
    let pid = Pid::from_raw(scratch.report()["processes"][0]["pid"].as_i64().unwrap() as i32).unwrap();
    idle.signal(Signal::STOP);
    let status = || std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap();
    wait_until("it has stopped", || status().contains("(stopped)"));
    check(&scratch, &[]).exits(2).says("it is stopped");
    idle.signal(Signal::CONT);
    check(&scratch, &[]).exits(0);
    check(&scratch, &["--process", "1"]).exits(2).says("no trace is of process 1");
    idle.signal(Signal::KILL);
    idle.wait();
    check(&scratch, &[]).exits(2).says("no process of these traces is running");
}

fn only_the_owner_may_check() {
    let scratch = with_source("char *volatile block; int main(void) { (block = malloc(8))[8] = 1, READY, pause(); }");
    let _idle = start(&scratch, &["./app"]);
    scratch.exec(&["cp", crate::support::CUTRACE, "cutrace"]).exits(0);
    let stranger = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups", "./cutrace", "check", TRACES];
    scratch.exec(&stranger).exits(2).says("denied");
    scratch.exec(&["chmod", "-R", "a+rX", TRACES]).exits(0);
    scratch.exec(&stranger).exits(2).says("only its owner may check it");
    assert_eq!(summary(&scratch.report()), Vec::<Value>::new());
}

/// `setuid` reaches the other thread by the signal that we share with glibc, and closes most of /proc to the process.
fn a_server_that_changes_its_user_is_checked() {
    let scratch = with_source(
        "void *volatile sink;
        void *wait_for_good(void *unused) { for (;;) usleep(1000000); }
        __attribute__((noinline)) void lose(void) { sink = malloc(77), sink = NULL; }
        int main(void) {
          pthread_create(&(pthread_t){0}, NULL, wait_for_good, NULL);
          usleep(10000), lose();
          if (setuid(65534)) return 1;
          READY, pause(), _exit(1);
        }",
    );
    let _idle = start(&scratch, &["./app"]);
    for _ in 0..2 {
        let report = check(&scratch, &["--leaks"]).exits(FINDINGS_STATUS).says("checked: app").json();
        assert_eq!(summary(&report), [json!(["leak", "lose", 1, 77])]);
    }
}
