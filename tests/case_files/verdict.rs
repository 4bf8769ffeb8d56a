//! Holds what a case recorded against its header.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::case::Case;
use crate::own_crashes;
use crate::support::{Done, Scratch, TRACES, items};

pub fn check(case: &Case, scratch: &Scratch, traced: &Done) {
    let report = scratch.report();
    assert!(!items(&report["processes"]).is_empty(), "no process was traced: {traced:?}");
    if let Err(evidence) = own_crashes::rule_out(case, traced, &report) {
        panic!("cutrace itself crashed: {evidence}\n{}", traced.stderr);
    }
    check_findings(case, items(&report["findings"]));
    scratch.cutrace(&["replay", "--verify", TRACES]).exits(0);
}

fn check_findings(case: &Case, findings: &[Value]) {
    let messages: Vec<_> = findings.iter().map(|finding| text(&finding["message"])).collect();
    if case.is_clean() {
        assert!(findings.is_empty(), "findings in a correct program: {messages:#?}");
        return;
    }
    let mut rest: Vec<_> = findings.iter().collect();
    for expected in case.expected() {
        let Some(index) = rest.iter().position(|finding| matches(finding, expected)) else {
            panic!("no finding with {expected}; saw {messages:#?}");
        };
        check_marks(case, rest.remove(index));
    }
    assert!(rest.iter().all(|finding| finding["kind"] == "crash"), "too many findings: {messages:#?}");
}

fn check_marks(case: &Case, finding: &Value) {
    let stacks = [
        ("here", &finding["stack"]),
        ("in kernel", &finding["kernel_stack"]),
        ("allocated", &finding["object"]["allocated"]),
        ("freed", &finding["object"]["freed"]),
    ];
    for (mark, stack) in stacks {
        for line in case.marked_lines(mark) {
            let is_marked =
                |frame: &Value| frame["line"] == line && Path::new(&text(&frame["file"])).ends_with(case.file_name());
            assert!(items(stack).iter().any(is_marked), "line {line}, marked '{mark}', is not in its stack: {stack:#}");
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Whether the finding has each `key=value` of an `expect:` line.
fn matches(finding: &Value, expected: &str) -> bool {
    expected.split_whitespace().all(|pair| {
        let (key, wanted) = pair.split_once('=').unwrap_or_else(|| panic!("expected key=value, not {pair:?}"));
        match key {
            "cycle" => {
                let functions: BTreeSet<_> = items(&finding[key]).iter().map(text).collect();
                functions == wanted.split(',').map(Into::into).collect()
            }
            "source" => text(&finding[key]).starts_with(wanted),
            // An empty name asks for a finding without a kernel.
            "kernel" => finding[key].as_str().unwrap_or("").split('(').next() == Some(wanted),
            "region" | "name" => text(&finding["object"][key]) == wanted,
            "object" => text(&finding["object"]["size"]) == wanted,
            _ => text(&finding[key]) == wanted,
        }
    })
}
