use cutrace_format::extension::{Extension, SourceLine, Tally};
use cutrace_format::finding::{self as recorded, Access, Detail, Detection, Kind, Launch, Region};
use cutrace_format::record::{Frame, Process, Record};

use super::tests::{assert_each_holds, outputs};
use crate::report::*;
use crate::symbols::Symbolizer;
use crate::trace::TraceBuilder;

const START: u64 = 1 << 40;
const LAUNCH: Frame = Frame { module: 0, address: 7 };

fn line(function: &str, file: &str, line: u32) -> SourceLine {
    SourceLine { function: function.into(), file: file.into(), line, ..SourceLine::default() }
}

/// A load by thread 235 of block 3, in a grid of 4 blocks of 256.
fn stray(offset: i64, size: u64, room: u64, lines: &[SourceLine]) -> (recorded::Finding, Extension) {
    let launch = Launch { kernel: b"_Z5scalePf".into(), grid: [4, 1, 1], block: [256, 1, 1], number: 9 };
    let finding = recorded::Finding {
        kind: if offset < 0 { Kind::Underflow } else { Kind::Overflow },
        access: Some(Access::Read),
        address: Some(START.wrapping_add_signed(offset)),
        size: Some(size),
        object: Some(recorded::Object { region: Region::Device, start: START, size: room, ..Default::default() }),
        stack: vec![LAUNCH],
        detection: Detection::Device,
        details: vec![Detail::Launch(launch)],
        ..recorded::Finding::default()
    };
    (finding, Extension::InKernel { lines: lines.into(), thread: Some([235, 0, 0]), block: Some([3, 0, 0]) })
}

fn builder(findings: Vec<(recorded::Finding, Extension)>) -> TraceBuilder {
    let mut builder = TraceBuilder::new(1, Process::default());
    builder.extension(&Extension::Source { frame: LAUNCH, lines: vec![line("main", "/src/main.cu", 40)] });
    for (micros, (finding, extension)) in (0..).zip(findings) {
        builder.extended_finding(recorded::Finding { micros, ..finding }, &[extension]);
    }
    builder
}

fn words(offset: i64, size: u64, room: u64) -> Explanation {
    let trace = builder(vec![stray(offset, size, room, &[line("_Z5scalePf", "/src/scale.cu", 3)])]).build();
    explain(&Report::new(&[trace], &Symbolizer::default()).findings[0])
}

#[test]
fn every_format_points_at_the_users_line_in_the_kernel() {
    let lines = [line("__ldg", "/cuda/include/sm_32_intrinsics.hpp", 118), line("_Z5scalePf", "/src/scale.cu", 3)];
    let [text, json, sarif, rules, html] = outputs(builder(vec![stray(4012, 4, 4000, &lines)]));
    let start = "\
error: kernel scale reads 4 bytes at offset 4,012 of a 4,000-byte device block, 12 bytes past its end
  kernel: scale(float*)
  launch: number 9, grid 4x1x1, block 256x1x1
  thread: (235, 0, 0) of block (3, 0, 0), the first seen to stray
  at     __ldg  /cuda/include/sm_32_intrinsics.hpp:118
         scale(float*)  /src/scale.cu:3
  launched at
         main  /src/main.cu:40
";
    assert!(text.starts_with(start), "{text}");
    let found = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["findings"][0];
    assert_eq!((&found["kernel_stack"][1]["line"], &found["stack"][0]["line"]), (&3.into(), &40.into()));
    assert_eq!((&found["thread_index"][0], &found["block_index"][0]), (&235.into(), &3.into()));
    let result = &serde_json::from_str::<serde_json::Value>(&sarif).unwrap()["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "scale.cu");
    assert!(rules.contains("kernel=scale site=scale file=scale.cu"), "{rules}");
    assert!(html.contains("In the kernel") && html.contains("the kernel reads 4 bytes"));
}

#[test]
fn a_rule_may_name_the_kernels_line_or_its_launch() {
    for (rule, is_suppressed) in
        [("site=scale", true), ("file=scale.cu", true), ("site=main file=main.cu", true), ("site=other", false)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, rule).unwrap();
        let traces = [builder(vec![stray(4012, 4, 4000, &[line("_Z5scalePf", "/src/scale.cu", 3)])]).build()];
        let mut rules = Suppressions::default();
        rules.add_file(file.path()).unwrap();
        let report = Report::with_suppressions(&traces, &Symbolizer::default(), &rules);
        assert_eq!(report.findings.is_empty(), is_suppressed, "{rule}");
    }
}

#[test]
fn each_line_of_a_kernel_is_a_bug_of_its_own_wherever_it_is_launched() {
    let at = |number| stray(4012, 4, 4000, &[line("_Z5scalePf", "/src/scale.cu", number)]);
    let mut elsewhere = at(3);
    elsewhere.0.stack = vec![Frame { module: 0, address: 8 }];
    let report = Report::new(&[builder(vec![at(3), at(5), elsewhere]).build()], &Symbolizer::default());
    assert_eq!(report.findings.iter().map(|finding| finding.count).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn the_headline_says_how_far_off_the_access_is() {
    assert!(words(4000, 4, 4000).headline.ends_with("at offset 4,000 of a 4,000-byte device block, just past its end"));
    assert!(words(3992, 16, 4000).headline.ends_with("8 of them past its end"));
    assert!(words(-4, 4, 4000).headline.ends_with("reads 4 bytes, starting 4 bytes before a 4,000-byte device block"));
}

#[test]
fn the_numbers_suggest_a_wrapped_index_or_a_spare_thread() {
    let help = |offset, size, room| words(offset, size, room).help.concat();
    assert!(help(-4_264_558_592, 2, 4_587_520_000).starts_with("index -2132279296 is 2162688000 wrapped to 32 bits"));
    assert!(help(4 * i64::from(u32::MAX), 4, 4000).starts_with("the index is -1 as an unsigned"));
    assert!(help(4012, 4, 4000).starts_with("there are 1,024 threads for 1,000 elements"));
    for (offset, room) in [(-4, 1 << 36), (-4_264_558_592, 4000), (4016, 4000), (i64::MIN, u64::MAX), (i64::MAX, 9)] {
        assert_eq!(help(offset, 4, room), "", "{offset}");
    }
}

#[test]
fn without_lines_the_flag_is_named() {
    let [text, ..] = outputs(builder(vec![stray(4016, 4, 4000, &[line("_Z5scalePf", "", 0)])]));
    assert!(text.contains("stray\n  launched at\n") && text.contains("build it with -lineinfo"), "{text}");
}

#[test]
fn every_report_says_how_much_was_checked() {
    let mut builder = builder(Vec::new());
    for (id, name) in (1..).zip(["scale", "gemm", "walk"]) {
        builder.record(Record::Kernel { id, name: name.into() });
    }
    let no_twin = |kernel, lacks_ptx, reason: &str| Extension::NoTwin { kernel, lacks_ptx, reason: reason.into() };
    for extension in [
        no_twin(1, false, "the GPU was busy"),
        Extension::Twin { kernel: 1, accesses: 8, traced: 6, unchecked: 1 },
        no_twin(2, true, "its module has no PTX"),
        no_twin(3, false, "it uses function pointers"),
        Extension::Count(Tally::Launches),
    ] {
        builder.extension(&extension);
    }
    let outputs = outputs(builder);
    assert!(outputs[0].contains("1 kernel (gemm), for lack of PTX. To check your own, build them with -lineinfo"));
    assert!(outputs[0].contains("1 kernel (walk), because it uses function pointers") && !outputs[0].contains("busy"));
    let summary =
        "checked in 1 of 3 kernels and in 0 of 1 launch; 8 accesses in them, 75% traced to an object, 1 unchecked";
    assert_each_holds(outputs, [summary, r#""without_ptx": 1"#, summary, "", summary]);
}
