//! The report as SARIF 2.1.0, within the subset and the limits that GitHub's code scanning documents.

mod fingerprints;
mod locations;
mod result;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::Report;
use super::coverage::Coverage;
use super::guards::Guards;
use super::kinds::{KINDS, KindText};
use crate::json::write_document;
use crate::text::{counted, grouped, printable};
use locations::Root;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// GitHub refuses a file with more.
const MAX_RESULTS: usize = 25_000;
/// GitHub shows only this many. The rest go without stacks, to keep the file under 10 MB when compressed.
const MAX_RESULTS_WITH_STACKS: usize = 5_000;

/// Writes the findings that are not suppressed. Files under `root` are named from there, as code scanning needs.
pub fn write(report: &Report, root: &Path, out: &mut dyn Write) -> io::Result<()> {
    let root = Root(root);
    let findings = &report.findings[..report.findings.len().min(MAX_RESULTS)];
    let mut results = Vec::new();
    for (finding, fingerprints) in findings.iter().zip(fingerprints::of(findings)) {
        let mut result = result::summary(finding, report, root);
        result["partialFingerprints"] = fingerprints;
        if results.len() < MAX_RESULTS_WITH_STACKS {
            result::add_stacks(&mut result, finding, root);
        }
        results.push(result);
    }
    let driver = json!({"name": "cutrace", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": KINDS.map(rule)});
    let mut document = json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [{
        "tool": {"driver": driver},
        "originalUriBaseIds": {Root::ID: {"uri": root.uri()}},
        "invocations": [{
            "executionSuccessful": !report.is_incomplete(),
            "workingDirectory": {"uri": root.uri()},
            "toolExecutionNotifications": notifications(report),
        }],
    }]});
    // The macro would copy them.
    document["runs"][0]["results"] = results.into();
    write_document(&document, out)
}

fn rule(kind: KindText) -> Value {
    let accept = "To accept a finding, add the rule that `cutrace report --format suppressions` writes to the file \
                  that `--suppress` names.";
    let help = format!("{}\n\n{accept}", kind.remedy);
    json!({
        "id": kind.name,
        "name": kind.name,
        "shortDescription": {"text": kind.summary},
        "fullDescription": {"text": format!("{}. {}", kind.summary, kind.harm)},
        "help": {"text": help, "markdown": help},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["correctness", "memory"], "precision": "very-high", "problem.severity": "error"},
    })
}

fn notifications(report: &Report) -> Vec<Value> {
    let mut warnings: BTreeSet<_> = report.notes.iter().chain(&report.unreadable).cloned().collect();
    for process in &report.processes {
        let file = process.trace.file_name().unwrap_or_default().display();
        warnings.extend(process.damage.iter().map(|damage| format!("{file}: {damage}")));
        warnings.extend(process.caveats.iter().cloned().chain(process.unrecorded()));
    }
    let coverage = Coverage::total(report);
    warnings.extend(coverage.warnings());
    if report.findings.len() > MAX_RESULTS {
        let (kept, all) = (grouped(MAX_RESULTS as u64), grouped(report.findings.len() as u64));
        warnings.insert(format!("only the first {kept} of {all} findings are here; --format json has them all"));
    }
    let notification = |level, text: &str| json!({"level": level, "message": {"text": escaped(text)}});
    let mut notifications: Vec<_> = warnings.iter().map(|text| notification("warning", text)).collect();
    let notes = Guards::total(report).summary().into_iter().chain(coverage.summary());
    notifications.extend(notes.map(|summary| notification("note", &summary)));
    // GitHub ignores a result's `suppressions`, and would open an alert.
    if !report.suppressed.is_empty() {
        let count = counted(report.suppressed.len() as u64, "suppressed finding");
        notifications.push(notification("note", &format!("{count} left out; --format json lists them")));
    }
    notifications
}

/// Brackets would make a link of a traced program's text, and braces a placeholder.
fn escaped(text: &str) -> String {
    printable(text).replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}
