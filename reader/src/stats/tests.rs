use cutrace_format::event::{CudaAction, Operation, Side};
use cutrace_format::finding::Region;
use serde_json::{Value, json};

use super::*;
use crate::replay::Replay;
use crate::replay::script::{HEAP, Script};
use crate::symbols::Symbolizer;

fn stats(script: Script) -> Stats {
    Stats::new(&Replay::new(&[script.build()]).profile(), &Symbolizer::default(), 10)
}

fn process(script: Script) -> Value {
    serde_json::to_value(stats(script)).unwrap()["processes"][0].take()
}

fn fields(list: &Value, names: &[&str]) -> Value {
    let pick = |entry: &Value| names.iter().map(|name| entry[name].clone()).collect::<Value>();
    list.as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn stacks_have_their_shares_of_the_one_peak() {
    let mut script = Script::new();
    script.from(1).malloc(HEAP, 100).from(2).malloc(HEAP + 128, 10).free(HEAP);
    script.on(0, 1, 70).from(3).malloc(HEAP + 256, 200).from(2).realloc(HEAP + 128, HEAP + 128, 20);
    script.on(0, 1, 90).free(HEAP + 256).from(1).malloc(HEAP + 512, 150);
    let memory = &process(script)["memory"];
    let names = ["peak_bytes", "live_bytes", "allocations", "allocated_bytes"];
    assert_eq!(fields(memory, &names), json!([[220, 170, 5, 480]]));
    assert_eq!(fields(&memory[0]["stacks"], &names), json!([[200, 0, 1, 200], [20, 20, 2, 30], [0, 150, 2, 250]]));
    assert_eq!(memory[0]["peak_micros"], 70);
}

#[test]
fn an_allocation_is_temporary_by_its_own_thread() {
    let mut script = Script::new();
    script.malloc(HEAP, 1).on(1, 2, 0).malloc(HEAP + 32, 1).malloc(HEAP + 64, 1).free(HEAP + 32);
    script.on(0, 3, 0).free(HEAP).free(HEAP + 64);
    assert_eq!(process(script)["memory"][0]["temporary"], 1);
}

#[test]
fn sizes_are_counted_by_call_and_by_site() {
    let mut script = Script::new();
    script.from(1).memset(1, 8).memset(1, 7).from(2).memset(1, 100).free(1);
    let process = process(script);
    let sizes = json!([{"up_to": 8, "calls": 2}, {"up_to": 128, "calls": 1}]);
    assert_eq!(
        fields(&process["calls"], &["call", "calls", "bytes", "sizes"]),
        json!([["memset", 3, 115, sizes], ["free", 1, 0, []]])
    );
    assert_eq!(fields(&process["sites"], &["calls", "largest"]), json!([[2, 8], [1, 100]]));
}

#[test]
fn near_misses_rank_fixed_blocks_before_fitted_ones() {
    let mut script = Script::new();
    let copy = |script: &mut Script, site, address, size| {
        _ = script.from(site).host("strcpy", Operation::Copy, [address, 1, size])
    };
    script.malloc(HEAP, 64).malloc(HEAP + 128, 5).malloc(HEAP + 256, 9).memset(HEAP, 64);
    [
        (1, HEAP, 10),
        (1, HEAP + 50, 12),
        (1, HEAP, 65),
        (2, HEAP, 30),
        (3, HEAP + 128, 5),
        (3, HEAP + 256, 9),
        (4, 1, 1),
    ]
    .into_iter()
    .for_each(|(site, address, size)| copy(&mut script, site, address, size));
    assert_eq!(
        fields(&process(script)["near_misses"], &["spare", "size", "block_size", "sized_to_fit"]),
        json!([[2, 12, 64, false], [34, 30, 64, false], [0, 5, 5, true]])
    );
}

#[test]
fn device_memory_and_transfers_are_kept_apart_by_kind() {
    let mut script = Script::new();
    for (address, size, region) in [(1 << 40, 500, Region::Device), (2 << 40, 70, Region::Pinned)] {
        script.cuda("cuMemAlloc", 0, CudaAction::Allocate { address, size, region });
    }
    let side = |region| Some(Side { address: 1, extent: 1, region });
    let (device, pinned, pageable) = (side(Some(Region::Device)), side(Some(Region::Pinned)), side(None));
    for (status, from, to, bytes) in
        [(0, pageable, device, 5), (0, pageable, None, 6), (1, pageable, device, 9), (0, device, pinned, 7)]
    {
        script.cuda("cuMemcpy", status, CudaAction::Copy { to, from, bytes });
    }
    let process = process(script);
    assert_eq!(fields(&process["memory"], &["region", "peak_bytes"]), json!([["device", 500], ["pinned", 70]]));
    assert_eq!(
        fields(&process["transfers"], &["direction", "from", "to", "calls", "bytes"]),
        json!([["device to host", "device", "pinned", 1, 7], ["host to device", "pageable", "device", 2, 11]])
    );
}

#[test]
fn every_section_says_when_events_were_lost() {
    let mut script = Script::new();
    script.builder.lose(0, 1200);
    script.malloc(HEAP, 8);
    let mut text = Vec::new();
    stats(script).write_text(&mut text, false).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains("incomplete: 1,200 events lost"), "{text}");
    let headings: Vec<_> = text.lines().skip(1).filter(|line| line.starts_with(char::is_alphabetic)).collect();
    assert!(headings.len() > 4 && headings.iter().all(|line| line.contains("(incomplete)")), "{text}");
}

#[test]
fn a_call_with_several_accesses_has_one_size() {
    use Operation::{Read, Write};
    let size_of = |call: &str, accesses: &[(Operation, u64)]| {
        let mut script = Script::new();
        for _ in 0..2 {
            script.host(call, accesses[0].0, [1, 0, accesses[0].1]);
            accesses[1..].iter().for_each(|(operation, size)| _ = script.and(call, *operation, *size));
        }
        let counted = &process(script)["calls"][0];
        assert_eq!(
            (&counted["calls"], counted["bytes"].as_u64()),
            (&json!(2), counted["largest"].as_u64().map(|size| 2 * size))
        );
        counted["largest"].clone()
    };
    assert_eq!(size_of("sprintf", &[(Read, 3), (Read, 90), (Write, 4), (Write, 2)]), 2);
    assert_eq!(size_of("sscanf", &[(Read, 50), (Read, 6), (Write, 4), (Write, 9)]), 13);
    assert_eq!(size_of("fscanf", &[(Read, 3)]), 0);
    assert_eq!(size_of("preadv64", &[(Write, 5), (Write, 7)]), 12);
    assert_eq!(size_of("writev", &[(Read, 5), (Read, 7)]), 12);
    assert_eq!(size_of("readlink", &[(Read, 15), (Write, 7)]), 7);
    assert_eq!(size_of("strlcpy", &[(Write, 4), (Read, 70)]), 4);
    assert_eq!(size_of("strstr", &[(Read, 40), (Read, 3)]), 40);
    assert_eq!(size_of("fprintf", &[(Read, 3), (Read, 90)]), 0);
}

#[test]
fn other_calls_and_threads_may_come_between_the_accesses_of_a_call() {
    let mut script = Script::new();
    script.host("sprintf", Operation::Read, [1, 0, 3]).malloc(HEAP, 8);
    script.on(1, 2, 0).host("sprintf", Operation::Read, [1, 0, 3]);
    script.on(0, 3, 0).and("sprintf", Operation::Write, 100);
    script.on(1, 4, 0).and("sprintf", Operation::Write, 20);
    assert_eq!(fields(&process(script)["calls"], &["calls", "bytes", "largest"])[0], json!([2, 120, 100]));
}

/// Each stack's bytes at the peak and at the end, whether the latter are known, and the reason.
fn recounted(script: Script) -> (Value, Value, String) {
    let process = process(script);
    let stacks = fields(&process["memory"][0]["stacks"], &["peak_bytes", "live_bytes"]);
    (stacks, process["live_known"].clone(), process["incomplete"].as_str().unwrap_or_default().into())
}

#[test]
fn a_replay_goes_on_from_an_inventory() {
    let mut script = Script::new();
    script.from(1).malloc(HEAP + 512, 7).lose_until(3).from(4).malloc(HEAP + 256, 1);
    script.inventory(5, &[(2, HEAP, 100), (3, 0, 60), (4, 0, 1)]);
    script.on(0, 6, 6).free(HEAP).from(5).malloc(HEAP + 1024, 30);
    let (stacks, is_known, reason) = recounted(script);
    assert_eq!((stacks, is_known), (json!([[100, 0], [60, 60], [1, 1], [0, 0], [0, 30]]), json!(true)));
    assert!(reason.contains("live at the end is whole"), "{reason}");
}

#[test]
fn the_free_of_an_unlisted_block_is_owned_up_to_and_makes_no_peak() {
    let mut script = Script::new();
    script.lose_until(3).inventory(5, &[(2, 0, 100)]).on(0, 6, 6).free(HEAP).from(3).malloc(HEAP + 512, 90);
    let (stacks, is_known, reason) = recounted(script);
    assert_eq!((stacks, is_known), (json!([[100, 100], [0, 90]]), json!(false)));
    assert!(reason.contains("still includes 1 block freed after 5 µs"), "{reason}");
}

#[test]
fn a_gap_that_outlasts_the_last_inventory_leaves_the_end_unknown() {
    let mut script = Script::new();
    script.inventory(5, &[(2, HEAP, 100)]).lose_until(5).from(3).malloc(HEAP + 512, 90);
    let (stacks, is_known, reason) = recounted(script);
    assert_eq!((stacks, is_known), (json!([[100, 100], [0, 90]]), json!(false)));
    assert!(reason.contains("lacks some of what happened after 5 µs"), "{reason}");
}

#[test]
fn whole_events_need_no_inventory() {
    let mut script = Script::new();
    script.malloc(HEAP, 8).inventory(5, &[(2, HEAP + 64, 100)]);
    assert_eq!(recounted(script), (json!([[8, 8]]), json!(true), String::new()));
}
