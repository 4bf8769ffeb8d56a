//! PyTorch's pool and running out of memory, on the stand-ins for the driver and for the pool.
//! What a tensor's bounds find is in `cuda/stand-in/cases`.

use serde_json::{Value, json};

use crate::case_files::case::{Case, Device};
use crate::support::{Done, Scratch, TRACES, finish, items, repository};

tests![
    the_profile_counts_tensors_and_not_segments,
    the_peak_tells_tensors_from_a_librarys_own_memory,
    a_pool_that_is_not_understood_is_said_to_hide_its_tensors,
    a_kernel_that_may_mean_its_neighbour_is_only_mentioned,
    a_full_device_names_the_line_that_holds_it,
    a_full_device_is_explained_without_events,
    a_program_that_copes_with_a_full_device_gets_one_line,
    a_refused_heap_request_leads_the_stats,
];

const MIB: u64 = 1 << 20;
const PROGRAM: &str = "tests/programs/fills_the_device.c";

fn run_on_stand_in(path: &str, options: &[&str], arguments: &[&str]) -> (Scratch, Done) {
    let case = Case::read(repository(path), Some(Device::StandIn)).unwrap();
    let scratch = case.scratch();
    let done = finish(&mut case.with_driver(scratch.run_command(options, &[&["./case"], arguments].concat())));
    (scratch, done)
}

fn stats(scratch: &Scratch) -> Value {
    scratch.cutrace(&["stats", "--format", "json", "--region", "device", TRACES]).exits(0).json()["processes"][0]
        .clone()
}

fn the_profile_counts_tensors_and_not_segments() {
    let (scratch, done) = run_on_stand_in(PROGRAM, &[], &["fits"]);
    assert!(!done.stderr.contains("warning") && !done.stderr.contains("request"), "{done:?}");
    let device = &stats(&scratch)["memory"][0];
    assert_eq!(format!("peak {} end {}\n", device["peak_bytes"], device["live_bytes"]), done.exits(0).stdout);
    scratch.cutrace(&["replay", "--verify", TRACES]).exits(0);
}

fn the_peak_tells_tensors_from_a_librarys_own_memory() {
    let (scratch, done) = run_on_stand_in(PROGRAM, &[], &["workspace"]);
    let device = &stats(&scratch)["memory"][0];
    assert!(done.exits(0).stdout.starts_with(&format!("peak {} ", device["peak_tensor_bytes"])), "{device}");
    assert_eq!(device["peak_bytes"].as_u64(), device["peak_tensor_bytes"].as_u64().map(|bytes| bytes + 8 * MIB));
    scratch.cutrace(&["stats", TRACES]).says("of PyTorch's tensors, and 8.00 MiB that PyTorch does not count");
}

fn a_pool_that_is_not_understood_is_said_to_hide_its_tensors() {
    let (scratch, done) = run_on_stand_in(PROGRAM, &[], &["silent"]);
    done.exits(0).says("did not announce them");
    assert_eq!(stats(&scratch)["memory"][0]["live_bytes"].as_u64().map(|bytes| bytes % (2 * MIB)), Some(0));
    run_on_stand_in(PROGRAM, &[], &["odd"]).1.exits(0).says("in a way that cutrace does not know");
}

fn a_kernel_that_may_mean_its_neighbour_is_only_mentioned() {
    let (_, done) = run_on_stand_in("tests/cuda/stand-in/cases/clean-ways-between-tensors.c", &[], &[]);
    done.exits(0).says("reached from one tensor into another");
}

fn a_full_device_names_the_line_that_holds_it() {
    let (scratch, done) = run_on_stand_in(PROGRAM, &[], &["fails"]);
    let done = done.exits(1).says("out of memory: a request for 100.00 MiB on device 0 failed");
    let held = done.stderr.split_once("at that moment").unwrap().1;
    assert!(held.lines().nth(2).unwrap().contains("kept for ever"), "{done:?}");

    let shortage = &stats(&scratch)["out_of_memory"];
    assert_eq!(format!("held {}\n", shortage["held_bytes"]), done.stdout);
    assert_eq!((&shortage["size"], &shortage["failures"]), (&json!(100 * MIB), &json!(1)));
    let text = scratch.cutrace(&["stats", TRACES]).exits(0).stdout;
    let position = |heading| text.find(heading).unwrap();
    assert!(position("\nout of memory:") < position("\ndevice:") && position("\ndevice:") < position("\nheap:"));
    assert!(!scratch.cutrace(&["stats", "--region", "heap", TRACES]).stdout.contains("out of memory"));
}

fn a_full_device_is_explained_without_events() {
    let (scratch, done) = run_on_stand_in(PROGRAM, &["--record", "findings"], &["plain"]);
    done.exits(1).says("out of memory: a request for 100.00 MiB on device 0 failed");
    let shortage = &scratch.report()["processes"][0]["out_of_memory"];
    let largest = &items(&shortage["holders"])[0];
    assert_eq!(largest["bytes"].as_u64(), largest["blocks"].as_u64().map(|blocks| blocks * 100 * MIB));
    assert_eq!(largest["frames"][0]["function"], "main");
}

fn a_program_that_copes_with_a_full_device_gets_one_line() {
    let (_, done) = run_on_stand_in(PROGRAM, &[], &["copes"]);
    let done = done.exits(0).says("the program carried on");
    assert!(!done.stderr.contains("at that moment"), "{done:?}");
}

fn a_refused_heap_request_leads_the_stats() {
    let source = "#include <sys/resource.h>
        int main(void) {
          setrlimit(RLIMIT_AS, &(struct rlimit){4ul << 30, 4ul << 30});
          void *kept = malloc(1 << 20), *more = malloc(8ul << 30);
          free(kept);
          return more != NULL;
        }";
    let scratch = Scratch::with_app(source, &[]);
    scratch.run(&[], &["./app"]).exits(0);
    let said = scratch.cutrace(&["stats", TRACES]).says("out of memory: a request for 8.00 GiB of heap memory failed");
    said.says("1.00 MiB 100.0%  main (app.c:4)  [1 block]");
}
