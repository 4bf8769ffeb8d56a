//! A trace that a release wrote opens, whole, in every later one. `recorded/README.md` describes the files.

use cutrace_format::header::{Architecture, MAGIC};
use serde_json::{Value, json};

use crate::support::{FINDINGS_STATUS, Scratch, items, repository};

tests![
    live_traces_of_version_1_open_whole,
    packed_traces_of_version_1_keep_their_symbols,
    a_gpu_trace_of_version_1_opens_whole,
    live_traces_of_version_2_open_whole,
    packed_traces_of_version_2_keep_their_symbols,
    live_traces_of_a_32_bit_program_open_whole,
    packed_traces_of_a_32_bit_program_keep_their_symbols,
];

/// What differs between two recordings of `v1/sample.c`.
struct Sample {
    folder: &'static str,
    version: u32,
    architecture: Architecture,
    /// The next two numbers are its thread's and its child's.
    pid: u32,
    /// Where in the program each finding is.
    sites: [&'static str; 4],
    /// A block that the child inherited: its address, and where it was allocated.
    inherited: [&'static str; 2],
}

const VERSION_1: Sample = Sample {
    folder: "v1",
    version: 1,
    architecture: Architecture::X86_64,
    pid: 11778,
    sites: ["0x1234", "0x1307", "0x133f", "0x127a"],
    inherited: ["0x7f173fa00060", "0x12af"],
};
const VERSION_2: Sample = Sample {
    folder: "v2",
    version: 2,
    architecture: Architecture::X86_64,
    pid: 28001,
    sites: ["0x1222", "0x1304", "0x12c6", "0x12dc"],
    inherited: ["0x7fb0b2800060", "0x126a"],
};
const I386: Sample = Sample {
    folder: "v2-i386",
    version: 2,
    architecture: Architecture::I386,
    pid: 9061,
    sites: ["0x127f", "0x1379", "0x132e", "0x1346"],
    inherited: ["0xf6c20060", "0x12d9"],
};

fn recorded(name: &str) -> String {
    repository("tests/recorded").join(name).to_str().unwrap().into()
}

/// A row for each object, of the values at these JSON pointers.
fn table(objects: &[Value], pointers: &[&str]) -> Value {
    objects.iter().map(|object| pointers.iter().map(|at| object.pointer(at).cloned()).collect::<Value>()).collect()
}

fn findings_in_whole_traces(scratch: &Scratch, traces: &str, processes: Value) -> Vec<Value> {
    let report = scratch.cutrace(&["report", "--format", "json", traces]).exits(FINDINGS_STATUS).json();
    let columns = ["/pid", "/command", "/exit_status", "/events", "/events_lost", "/damage"];
    assert_eq!(table(items(&report["processes"]), &columns), processes);
    items(&report["findings"]).to_vec()
}

fn verdicts(scratch: &Scratch, traces: &str) -> Value {
    let columns = ["/events", "/findings_confirmed", "/findings_beyond_events", "/live_blocks", "/disagreements"];
    table(&scratch.replay(&["--verify", traces], "verdict"), &columns)
}

/// Checks all that `v1/sample.c` recorded but its symbols, and returns its findings.
fn check_sample(sample: &Sample, scratch: &Scratch, traces: &str) -> Vec<Value> {
    let (parent, thread, child) = (sample.pid, sample.pid + 1, sample.pid + 2);
    let processes = json!([[parent, ["./sample"], 0, 22, 0, []], [child, ["./sample"], 3, 2, 0, []]]);
    let findings = findings_in_whole_traces(scratch, traces, processes);
    assert_eq!(
        table(&findings, &["/kind", "/call", "/size", "/object/size", "/count", "/thread", "/stack/0/address"]),
        json!([
            ["overflow", "strcpy", 12, 11, 3, thread, sample.sites[0]],
            ["double-free", "free", null, 40, 1, child, sample.sites[1]],
            ["use-after-free", "memcpy", 16, 16, 1, parent, sample.sites[2]],
            ["overflow", null, 1, 24, 1, parent, sample.sites[3]],
        ])
    );
    assert_eq!(verdicts(scratch, traces), json!([[22, 2, 1, 3, []], [2, 1, 0, 2, []]]));
    // The child inherited these blocks, so their stacks come from its parent's definitions.
    let child = child.to_string();
    let inherited = scratch.replay(&["--process", &child, "--live-at", "end", "--size", "16", traces], "block");
    assert_eq!(table(&inherited, &["/address", "/stack/0/address"]), json!([sample.inherited]));
    for trace in cutrace_reader::trace::open_all(&[scratch.path(traces)]).unwrap().traces {
        assert_eq!(trace.architecture(), sample.architecture);
    }
    findings
}

fn live_traces_of_version_1_open_whole() {
    check_live(&VERSION_1);
}

fn live_traces_of_version_2_open_whole() {
    check_live(&VERSION_2);
}

fn packed_traces_of_version_1_keep_their_symbols() {
    check_packed(&VERSION_1);
}

fn packed_traces_of_version_2_keep_their_symbols() {
    check_packed(&VERSION_2);
}

fn live_traces_of_a_32_bit_program_open_whole() {
    check_live(&I386);
}

fn packed_traces_of_a_32_bit_program_keep_their_symbols() {
    check_packed(&I386);
}

fn check_live(sample: &Sample) {
    let scratch = Scratch::new();
    scratch.exec(&["tar", "-xzf", &recorded(&format!("{}/live.tar.gz", sample.folder)), "--no-same-owner"]).exits(0);
    for file in cutrace_reader::trace::find(&[scratch.path("live")]).unwrap() {
        assert!(std::fs::read(file).unwrap().starts_with(&[&MAGIC[..], &sample.version.to_le_bytes()].concat()));
    }
    check_sample(sample, &scratch, "live");
    scratch.cutrace(&["pack", "live"]).exits(0).says("packed 2 of 2");
    check_sample(sample, &scratch, "live");
}

fn check_packed(sample: &Sample) {
    let (scratch, traces) = (Scratch::new(), recorded(&format!("{}/packed", sample.folder)));
    assert_eq!(
        table(
            &check_sample(sample, &scratch, &traces),
            &["/stack/0/function", "/stack/0/line", "/object/allocated/0/line"]
        ),
        json!([["overflow_in_thread", 10, 10], ["main", 27, 21], ["main", 32, 21], ["store_past_the_end", 17, 15]])
    );
    scratch.cutrace(&["report", &traces]).exits(FINDINGS_STATUS).says("32 | memcpy(copy, stale, sizeof copy);");
}

fn a_gpu_trace_of_version_1_opens_whole() {
    let (scratch, traces) = (Scratch::new(), recorded("v1/gpu"));
    let findings = findings_in_whole_traces(&scratch, &traces, json!([[1097, ["./case"], 0, 59932, 0, []]]));
    assert_eq!(
        table(&findings, &["/kind", "/access", "/call", "/kernel", "/size", "/object/region", "/object/size"]),
        json!([
            ["overflow", "read", "cuMemcpyDtoH", null, 1000, "device", 8],
            ["overflow", "write", "cuMemcpyDtoH", null, 1000, "heap", 200],
            ["overflow", "write", null, "product(float const*, float*)", 192, "device", 8],
        ])
    );
    assert_eq!(verdicts(&scratch, &traces), json!([[59932, 2, 1, null, []]]));
    let launches = scratch.replay(&["--call", "cuLaunchKernel", &traces], "event");
    assert_eq!(table(&launches, &["/grid", "/block"]), json!([[[5, 1, 1], [10, 1, 1]]]));
}
