use cutrace_format::event::{CudaAction, Side};
use cutrace_format::finding::Region;
use serde_json::{Value, json};

use super::*;
use crate::replay::script::{HEAP, Script};

/// Two lives of one address, a neighbour, and a CUDA copy out of the second life.
fn sample() -> Trace {
    let mut script = Script::new();
    script.malloc(HEAP, 40).malloc(HEAP + 64, 2000).memset(HEAP + 30, 4).memset(HEAP + 64, 8).free(HEAP);
    script.on(1, 2, 1500).malloc(HEAP, 24);
    let side = |address, region| Some(Side { address, extent: 24, region });
    let copy = CudaAction::Copy { to: side(1 << 40, Some(Region::Device)), from: side(HEAP, None), bytes: 24 };
    script.cuda("cuMemcpyHtoD", 1, copy);
    script.build()
}

fn list(form: Form, live_at: Option<u64>, filter: Filter) -> String {
    let (listing, mut out) =
        (Listing { filter: &filter, form, stacks: false, symbols: &Symbolizer::default() }, Vec::new());
    listing.write(&Replay::new(&[sample()]), live_at, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn column(live_at: Option<u64>, filter: Filter, kind: &str, field: &str) -> Value {
    let text = list(Form::JsonLines, live_at, filter);
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["type"] == kind).map(|line| line[field].clone()).collect()
}

#[test]
fn each_filter_keeps_its_events() {
    let all = Filter::default;
    for (filter, events) in [
        (all(), json!([1, 2, 3, 4, 5, 6, 7])),
        (Filter { threads: vec![101], ..all() }, json!([6, 7])),
        (Filter { calls: vec!["free".into(), "memset".into()], ..all() }, json!([3, 4, 5])),
        (Filter { size: Some(25..=40), ..all() }, json!([1, 5])),
        (Filter { micros: Some(0..=1499), size: Some(1000..=u64::MAX), ..all() }, json!([2])),
        (Filter { address: Some(HEAP + 1), ..all() }, json!([1, 3, 5, 6, 7])),
        (Filter { findings: true, ..all() }, json!([])),
    ] {
        assert_eq!(column(None, filter.clone(), "event", "event"), events, "{filter:?}");
    }
}

#[test]
fn the_live_blocks_are_those_after_the_event() {
    for (event, sizes) in
        [(0, json!([])), (1, json!([40])), (4, json!([40, 2000])), (5, json!([2000])), (99, json!([24, 2000]))]
    {
        assert_eq!(column(Some(event), Filter::default(), "block", "size"), sizes);
    }
    assert_eq!(column(Some(99), Filter::default(), "live", "event"), json!([7]));
}

#[test]
fn a_line_says_what_the_call_did() {
    let text = list(Form::Text { colour: false }, None, Filter::default());
    let copy = "7   0.001500s 1/101 cuMemcpyHtoD copy 24 bytes to 0x10000000000 from 0x70000000 (pageable to device) (CUDA error 1)";
    assert!(text.contains(copy) && text.contains("free 40 bytes at 0x70000000"), "{text}");
}
