//! Sampled guard pages: what reports say of them, where they give way, and what follows a fault.

use serde_json::Value;

use crate::support::needs::tool;
use crate::support::{FINDINGS_STATUS, Scratch, items};

tests![
    the_report_counts_the_stacks_that_were_covered,
    sampling_can_be_turned_off,
    the_pool_is_bounded,
    a_large_library_leaves_room_for_the_program,
    a_blocked_fault_signal_opens_the_guards,
    an_inherited_mask_is_looked_at,
    an_rdma_library_ends_the_sampling,
    a_tight_limit_is_named,
    abort_stops_at_the_load,
    a_crash_is_tied_to_its_load_with_and_without_a_guard,
    a_crash_on_an_unset_pointer_accuses_no_free,
    a_debugger_can_pass_the_fault_on if tool(&["gdb", "--version"]),
];

/// Does what its argument says, and then reads a block that it has freed before.
const STALE_LOAD: &str = "#include <signal.h>
#include <sys/resource.h>
int main(int argc, char **argv) {
  volatile int *volatile block = malloc(24);
  free((void *)block);
  if (argc > 1) {
    sigset_t faults;
    sigemptyset(&faults), sigaddset(&faults, SIGSEGV), sigprocmask(SIG_BLOCK, &faults, NULL);
  }
  block[1] =
    block[0];
  return write(1, \"went on\", 7) != 7;
}";

const THREE_STACKS: &str = "int main(void) {
  for (int i = 0; i < 3; i++) { void *volatile small = malloc(10); free(small); }
  void *volatile other = malloc(100), *volatile too_large = malloc(100 << 20);
}";

fn sampling_of(scratch: &Scratch) -> Value {
    scratch.report()["processes"][0]["sampling"].clone()
}

fn the_report_counts_the_stacks_that_were_covered() {
    let scratch = Scratch::with_app(THREE_STACKS, &["-O0"]);
    scratch.run(&[], &["./app"]).exits(0).says("4 heap blocks, from 2 of 3 allocation stacks (66%)");
    assert_eq!(sampling_of(&scratch), serde_json::json!({"stacks": 3, "stacks_guarded": 2, "blocks_guarded": 4}));
}

fn sampling_can_be_turned_off() {
    let scratch = Scratch::with_app(STALE_LOAD, &[]);
    scratch.run(&["--sampling", "0"], &["./app"]);
    assert!(sampling_of(&scratch).is_null());
    assert!(items(&scratch.report()["findings"]).iter().all(|finding| finding["detected"] != "guard-page"));
}

fn the_pool_is_bounded() {
    // 4,096 stacks that differ in their innermost frames, whose blocks are never freed.
    let source = "void *volatile kept;
#define FOUR(x) x x x x
void keep(void) { FOUR(FOUR(FOUR(kept = malloc(24);))) }
int main(void) { for (int i = 0; i < 40; i++) { FOUR(FOUR(FOUR(keep();))) } }";
    let scratch = Scratch::with_app(source, &["-O0"]);
    scratch.run(&["--sampling", "100"], &["./app"]).exits(0);
    let sampling = sampling_of(&scratch);
    assert_eq!(sampling["stacks"], 4096);
    assert!((200..=1536).contains(&sampling["blocks_guarded"].as_u64().unwrap()), "{sampling}");
}

/// Like the CUDA driver, the library keeps blocks from more callers than the pool has places. The naps earn the time.
fn a_large_library_leaves_room_for_the_program() {
    let source = "void keep(void);
        int main(void) { keep(); volatile int *block = malloc(40); free((void *)block); block[3]; }";
    let library = "#define TEN(code) code code code code code code code code code code
        void *volatile kept;
        void keep(void) { TEN(TEN(TEN(kept = malloc(8); kept = malloc(8); usleep(1000);))) usleep(100000); }";
    let scratch = Scratch::new();
    scratch.compile("gcc", "large.c", library, &["-shared", "-fPIC"]);
    scratch.compile("gcc", "app.c", source, &["./large"]);
    scratch.run(&["--sampling", "50"], &["./app"]).exits(FINDINGS_STATUS).says("freed 40-byte heap block");
}

fn an_rdma_library_ends_the_sampling() {
    let scratch = Scratch::new();
    scratch.compile("gcc", "verbs.c", "void *ibv_reg_mr(void) { return calloc(1, 8); }", &["-shared", "-fPIC"]);
    scratch.compile("gcc", "linked.c", STALE_LOAD, &["-Wl,--no-as-needed", "./verbs"]);
    let loads_it = r#"#include <dlfcn.h>
        int main(void) {
          volatile char *volatile buffer = malloc(100);
          ((void *(*)(void))dlsym(dlopen("./verbs", RTLD_NOW), "ibv_reg_mr"))();
          free((void *)buffer);
          return buffer[0] == 1;
        }"#;
    scratch.compile("gcc", "late.c", loads_it, &["-ldl"]);
    for program in ["./linked", "./late"] {
        scratch.run(&[], &[program]).says("An RDMA library was loaded");
        assert!(items(&scratch.report()["findings"]).iter().all(|finding| finding["detected"] != "guard-page"));
        scratch.remove_traces();
    }
}

fn a_blocked_fault_signal_opens_the_guards() {
    let done = Scratch::with_app(STALE_LOAD, &[]).run(&[], &["./app", "block"]).exits(0).says("SIGSEGV was blocked");
    assert_eq!(done.stdout, "went on");
}

fn an_inherited_mask_is_looked_at() {
    let program = ["env", "--block-signal=SEGV", "./app"];
    assert_eq!(Scratch::with_app(STALE_LOAD, &[]).run(&[], &program).says("SIGSEGV was blocked").stdout, "went on");
}

fn a_tight_limit_is_named() {
    let scratch = Scratch::with_app(THREE_STACKS, &["-O0"]);
    scratch.run(&[], &["sh", "-c", "ulimit -d 100000; exec ./app"]).exits(0).says("no room for sampled guard pages");
}

fn abort_stops_at_the_load() {
    let scratch = Scratch::with_app(STALE_LOAD, &[]);
    let done = scratch.run(&["--on-error", "abort"], &["./app"]).exits(FINDINGS_STATUS);
    let report = scratch.report();
    let [load] = items(&report["findings"]) else { panic!("{report:#}") };
    assert_eq!((done.stdout.as_str(), &load["access"], &load["outcome"]), ("", &"read".into(), &"aborted".into()));
}

fn a_crash_is_tied_to_its_load_with_and_without_a_guard() {
    let source = "int main(void) {
  int *volatile *volatile owner = malloc(40);
  *owner = malloc(4);
  free((void *)owner);
  volatile int *volatile stale = *owner;
  return stale[2];
}";
    let scratch = Scratch::with_app(source, &[]);
    for (share, detected, line) in [("3", "guard-page", 5), ("0", "signal", 6)] {
        scratch.run(&["--sampling", share], &["./app"]).exits(FINDINGS_STATUS).says("no second bug");
        let report = scratch.report();
        let [load, crash] = items(&report["findings"]) else { panic!("{report:#}") };
        assert_eq!((&load["detected"], &load["stack"][0]["line"]), (&detected.into(), &line.into()));
        assert_eq!(load["object"]["freed"][0]["line"], 4);
        assert_eq!(crash["follows"], serde_json::json!({"message": load["message"], "proven": true}));
        scratch.remove_traces();
    }
}

fn a_crash_on_an_unset_pointer_accuses_no_free() {
    let source = "int main(void) {
  for (int i = 0; i < 20000; i++) { void *volatile earlier = malloc(40); free(earlier); }
  int *volatile *volatile owner;
  for (int i = 0; i < 2; i++) owner = malloc(40);
  return *owner[1];
}";
    let scratch = Scratch::with_app(source, &[]);
    scratch.run(&["--sampling", "0", "--quarantine", "64K"], &["./app"]).exits(FINDINGS_STATUS).says("never set");
    let report = scratch.report();
    let [crash] = items(&report["findings"]) else { panic!("{report:#}") };
    assert_eq!((&crash["kind"], &crash["object"]["allocated"][0]["line"]), (&"crash".into(), &4.into()));
}

/// The debugger must not be left with a trap after every instruction.
fn a_debugger_can_pass_the_fault_on() {
    let scratch = Scratch::with_app(STALE_LOAD, &[]);
    let preload = format!("set environment LD_PRELOAD={}", scratch.library());
    let commands = ["set startup-with-shell off", &preload, "handle SIGSEGV nostop pass", "run"];
    let mut gdb = vec!["gdb", "-nx", "-batch", "./app"];
    gdb.extend(commands.into_iter().flat_map(|command| ["-ex", command]));
    let done = scratch.exec(&gdb).says("a load reads").says("a store writes");
    assert!(done.stdout.contains("went on") && done.stdout.contains("exited normally"), "{done:?}");
}
