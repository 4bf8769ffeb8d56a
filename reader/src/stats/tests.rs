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
