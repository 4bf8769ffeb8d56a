//! A forked child that only execs leaves no trace of its own. One that does more after all loses nothing by that.

use serde_json::Value;

use crate::support::{FINDINGS_STATUS, Scratch, TRACES, items};

tests![
    only_the_first_child_that_execs_has_a_trace,
    a_child_that_stays_after_all_has_its_whole_trace,
    a_finding_before_an_exec_is_kept,
    children_of_another_stack_have_their_traces_at_once,
    a_child_that_can_get_no_file_still_reports,
];

/// `./app WAY` forks five children from one place, which allocate and then exec. The last one first does as it is told.
const APP: &str = "#include <sys/prctl.h>
#include <sys/resource.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#define WAY(name) if (!strcmp(way, name))
static void *volatile kept;
static void *nothing(void *unused) { return unused; }
__attribute__((noinline)) static void deviate(const char *way) {
  pthread_t thread;
  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  WAY(\"exit\") exit(0);
  WAY(\"work\") for (int i = 0; i < 100000; i++) free(kept = malloc(i % 99));
  WAY(\"linger\") { usleep(50000); for (int i = 0; i < 300; i++) free(kept = malloc(1)); }
  WAY(\"thread\") pthread_create(&thread, 0, nothing, 0), pthread_join(thread, 0);
  WAY(\"fork\") { if (!fork()) exit(!(kept = malloc(1))); wait(0); }
  WAY(\"filter\") prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){1, &allow});
  WAY(\"limit\") setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}), way = \"call\";
  WAY(\"call\") memset(kept, 0, 778);
  WAY(\"store\") ((volatile char *)kept)[777] = 0;
  WAY(\"crash\") *(volatile char *)0 = 0;
  if (strstr(\"work linger thread fork filter\", way)) raise(SIGKILL);
}
int main(int argc, char **argv) {
  for (volatile int i = 0; i < 5; i++, wait(0)) {
    if (fork()) continue;
    kept = malloc(777);
    if (i == 4) deviate(argv[1]);
    _exit(execl(\"/bin/true\", \"true\", NULL));
  }
  if (!strcmp(argv[1], \"worker\") && !fork()) kept = malloc(1), raise(SIGKILL);
  wait(0);
}";

fn scratch() -> Scratch {
    Scratch::with_app(APP, &["-pthread", "-fno-builtin"])
}

/// The images that are `./app`, in the order in which they started.
fn images_of_app(scratch: &Scratch) -> Vec<Value> {
    items(&scratch.report()["processes"]).iter().filter(|process| process["command"][0] == "./app").cloned().collect()
}

fn only_the_first_child_that_execs_has_a_trace() {
    let scratch = scratch();
    scratch.run(&[], &["./app", "plain"]).exits(0);
    assert_eq!((images_of_app(&scratch).len(), scratch.traces().len()), (2, 7));
    scratch.remove_traces();
    scratch.preload(&[], &["./app", "plain"]).exits(0);
    assert_eq!((images_of_app(&scratch).len(), scratch.traces().len()), (2, 7));
}

fn a_child_that_stays_after_all_has_its_whole_trace() {
    let scratch = scratch();
    for way in ["exit", "work", "linger", "thread", "fork", "filter"] {
        scratch.run(&[], &["./app", way]).exits(0);
        let images = images_of_app(&scratch);
        assert_eq!(images.len(), if way == "fork" { 4 } else { 3 }, "{way}");
        assert!(images.iter().all(|image| image["events_lost"] == 0 && items(&image["damage"]).is_empty()), "{way}");
        let first_blocks = scratch.replay(&[TRACES], "event").into_iter().filter(|event| event["size"] == 777);
        assert_eq!(first_blocks.count(), 2, "{way}");
        scratch.cutrace(&["replay", "--verify", TRACES]).exits(0);
        scratch.remove_traces();
    }
}

fn a_finding_before_an_exec_is_kept() {
    let scratch = scratch();
    for (way, kind) in [("call", "overflow"), ("store", "overflow"), ("crash", "crash")] {
        scratch.preload(&[], &["./app", way]).exits(0);
        let report = scratch.report();
        assert_eq!(Vec::from_iter(items(&report["findings"]).iter().map(|finding| &finding["kind"])), [kind], "{way}");
        scratch.remove_traces();
    }
}

fn children_of_another_stack_have_their_traces_at_once() {
    let scratch = scratch();
    scratch.run(&[], &["./app", "worker"]).exits(0);
    assert_eq!(images_of_app(&scratch).len(), 3);
}

fn a_child_that_can_get_no_file_still_reports() {
    scratch().run(&[], &["./app", "limit"]).exits(FINDINGS_STATUS).says("memset writes 778 bytes");
}
