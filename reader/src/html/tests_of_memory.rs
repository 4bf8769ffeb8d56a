use cutrace_format::extension::{Extension, SourceLine};
use cutrace_format::record::{Frame, Process, Record};
use serde_json::{Value, json};

use crate::replay::Replay;
use crate::replay::script::{HEAP, Script};
use crate::report::Report;
use crate::symbols::Symbolizer;

fn page(scripts: impl IntoIterator<Item = Script>) -> String {
    let traces: Vec<_> = scripts.into_iter().map(Script::build).collect();
    let (symbolizer, mut out) = (Symbolizer::default(), Vec::new());
    super::write(&mut out, &Report::new(&traces, &symbolizer), &Replay::new(&traces).profile(), &symbolizer).unwrap();
    String::from_utf8(out).unwrap()
}

/// A process that holds `bytes` for a while, and ends so.
fn process(pid: u32, parent: u32, bytes: u64, ending: Option<Record>) -> Script {
    let mut script = Script::of(Process { pid, parent, command: vec![b"app".into()], ..Process::default() });
    script.on(0, 1, 100).malloc(HEAP, bytes).on(0, 1, 900).free(HEAP);
    ending.into_iter().for_each(|ending| script.builder.record(ending));
    script
}

fn succeeding(pid: u32, bytes: u64) -> Script {
    process(pid, 0, bytes, Some(Record::Exited(0)))
}

fn graphs(page: &str) -> Vec<Value> {
    let data = page.split_once(r#"type="application/json">"#).unwrap().1.split_once('<').unwrap().0;
    serde_json::from_str::<Value>(data).unwrap()["graphs"].as_array().unwrap().clone()
}

#[test]
fn only_a_run_in_which_all_went_well_is_green() {
    let with_child = |pid, ending| page([succeeding(1, 8), process(pid, 1, 8, ending)]);
    assert!(with_child(2, Some(Record::Exited(0))).contains(r#"class="good">no findings"#));
    let troubles = [
        (Some(Record::Exited(3)), "1 process exited with an error"),
        (Some(Record::Killed(15)), "1 process died of a signal"),
        (None, "1 process left no exit status"),
    ];
    for (ending, alert) in troubles {
        let page = with_child(2, ending);
        assert!(page.contains(r#"class="warn">no findings"#) && page.contains(alert), "{alert}");
    }
}

#[test]
fn an_exec_is_no_death() {
    let page = page([process(1, 0, 8, None), succeeding(1, 8)]);
    assert!(page.contains(r#"class="good">no findings"#) && page.contains("became app"));
}

#[test]
fn peaks_of_different_processes_are_never_added() {
    let graphs = graphs(&page([succeeding(1, 1000), succeeding(2, 3000)]));
    let roots: Vec<_> = graphs.iter().map(|graph| json!([graph["process"], graph["nodes"][0][2]])).collect();
    let expected = json!([["1", [3000, 0, 1, 3000, 1]], ["0", [1000, 0, 1, 1000, 1]], ["all", [0, 0, 2, 4000, 2]]]);
    assert_eq!(json!(roots), expected);
    assert_eq!(graphs[0]["captions"][0], "heap of app (pid 2): at the peak, 100 µs");
}

#[test]
fn the_largest_of_many_processes_is_drawn_first() {
    let page = page((1..=40).map(|pid| succeeding(pid, if pid == 39 { 4096 } else { 8 })));
    assert!(page.split_once(r#"id="memory-"#).unwrap().1.starts_with("39\""));
    assert!(page.contains("peak 4.00 KiB at 100 µs") && page.contains("Not drawn: 8 processes"));
}

#[test]
fn two_scripts_functions_of_one_name_hold_their_own_memory() {
    let mut script = Script::new();
    for (address, file, bytes) in [(1, "/src/small.py", 100), (2, "/src/large.py", 300)] {
        let line = SourceLine {
            language: "python".into(),
            function: "<module>".into(),
            file: file.into(),
            line: 7,
            column: 0,
        };
        script.builder.extension(&Extension::Source { frame: Frame { module: 0, address }, lines: vec![line] });
        script.from(address).malloc(HEAP + 512 * address, bytes);
    }
    let page = page([script]);
    let places = ["large.py:7", "(75%)", "small.py:7", "(25%)"].map(|text| page.find(text).unwrap());
    assert!(places.is_sorted());
}

#[test]
fn a_refused_request_is_announced_with_what_was_held() {
    let mut script = Script::new();
    script.malloc(HEAP, 2048).malloc(0, 8 << 30);
    let page = page([script]);
    for text in ["1 process ran out of memory", "a request for 8.00 GiB of heap memory failed", "held 2.00 KiB"] {
        assert!(page.contains(text), "no {text:?} in {page}");
    }
}
