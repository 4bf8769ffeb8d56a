//! What only version 2 of the format can say reaches the page, and each of the report's other formats.

use cutrace_format::extension::{Extension, SourceLine};
use cutrace_format::finding::{self as recorded, Access};
use cutrace_format::record::{self, Frame};

use crate::report::{Report, json, sarif, text, write_suppressions};
use crate::symbols::Symbolizer;
use crate::trace::TraceBuilder;

fn overflow() -> recorded::Finding {
    recorded::Finding {
        access: Some(Access::Write),
        call: Some("memcpy".into()),
        address: Some(0),
        size: Some(9),
        object: Some(recorded::Object { size: 5, ..recorded::Object::default() }),
        ..recorded::Finding::default()
    }
}

/// Each format's output: text, JSON, SARIF, suppressions and HTML.
pub(super) fn outputs(builder: TraceBuilder) -> [String; 5] {
    let (traces, symbolizer) = ([builder.build()], Symbolizer::default());
    let report = Report::new(&traces, &symbolizer);
    let written = |write: &dyn Fn(&mut Vec<u8>) -> std::io::Result<()>| {
        let mut out = Vec::new();
        write(&mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    [
        written(&|out| text::Printer { out, symbolizer: &symbolizer, colour: false }.report(&report)),
        written(&|out| json::write(&report, out)),
        written(&|out| sarif::write(&report, "/src".as_ref(), out)),
        written(&|out| write_suppressions(&report, out)),
        written(&|out| super::write(out, &report, &[], &symbolizer)),
    ]
}

pub(super) fn assert_each_holds(outputs: [String; 5], texts: [&str; 5]) {
    for (output, text) in outputs.iter().zip(texts) {
        assert!(output.contains(text), "no {text:?} in {output}");
    }
}

#[test]
fn a_newer_kind_or_region_goes_by_its_name() {
    let with = |extension| {
        let mut builder = TraceBuilder::new(1, record::Process::default());
        builder.extended_finding(overflow(), &[extension]);
        outputs(builder)
    };
    let named = [
        "uninitialised memory",
        r#""kind": "uninitialised""#,
        r#""ruleId": "uninitialised""#,
        "kind=uninitialised",
        ">uninitialised<",
    ];
    assert_each_holds(with(Extension::Kind("uninitialised".into())), named);
    let nearest = ["error: race: memcpy", r#""kind": "race""#, r#""ruleId": "overflow""#, "kind=overflow", ">race<"];
    assert_each_holds(with(Extension::Kind("race".into())), nearest);
    let array = "a 5-byte shared array";
    assert_each_holds(
        with(Extension::Region("shared".into())),
        [array, r#""region": "shared""#, array, array, "of shared memory"],
    );
}

#[test]
fn a_frame_that_the_trace_describes_has_its_source_and_language() {
    let frame = Frame { module: 0, address: 7 };
    let (function, file) = (b"train".to_vec(), b"/src/train.py".to_vec());
    let lines = vec![SourceLine { language: "python".into(), function, file, line: 12, column: 0 }];
    let mut builder = TraceBuilder::new(1, record::Process::default());
    builder.extension(&Extension::Source { frame, lines });
    builder.finding(recorded::Finding { stack: vec![frame], ..overflow() }, 1);
    let line = "/src/train.py:12";
    let texts =
        [line, r#""language": "python""#, r#""uri": "train.py""#, "site=train file=train.py", "/src/<wbr>train.py:12"];
    assert_each_holds(outputs(builder), texts);
}
