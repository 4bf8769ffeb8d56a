//! The report as SARIF 2.1.0, which code review tools and editors read.

use std::io::{self, Write};
use std::path::Path;

use cutrace_format::finding::Kind;
use serde_json::{Value, json};

use super::{Finding, Report, explain};
use crate::json::{present, write_document};
use crate::symbols::{Location, user_site};
use crate::text::printable;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT_NAME: &str = "SRCROOT";

/// Writes the whole report. Files under `root` are named from there, as code scanning services need.
pub fn write(report: &Report, root: &Path, out: &mut dyn Write) -> io::Result<()> {
    let rules = Kind::ALL.map(|kind| json!({"id": kind.name(), "shortDescription": {"text": description(kind)}}));
    let results: Vec<_> = report.findings.iter().chain(&report.suppressed).map(|each| result(each, root)).collect();
    let of_processes = report.processes.iter().flat_map(|process| {
        process
            .damage
            .iter()
            .map(ToString::to_string)
            .chain(process.caveats.iter().cloned())
            .chain(process.unrecorded())
    });
    let warnings: std::collections::BTreeSet<_> = of_processes.chain(report.notes.iter().cloned()).collect();
    let warnings: Vec<_> = warnings.iter().map(|text| json!({"level": "warning", "message": message(text)})).collect();
    let run = json!({
        "tool": {"driver": {"name": "cutrace", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "originalUriBaseIds": {ROOT_NAME: {"uri": format!("file://{}/", encode(root).trim_end_matches('/'))}},
        "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": warnings}],
        "results": results,
    });
    write_document(&json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}), out)
}

/// Brackets would make a link of a traced program's text, and braces a placeholder.
fn message(text: &str) -> Value {
    let text = printable(text).replace('[', "\\[").replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn encode(path: &Path) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    percent_encoding::percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED).to_string()
}

fn location(location: &Location, root: &Path) -> Value {
    let artifact = |path: &String| match Path::new(path).strip_prefix(root) {
        Ok(relative) => json!({"uri": encode(relative), "uriBaseId": ROOT_NAME}),
        Err(_) if path.starts_with('/') => json!({"uri": format!("file://{}", encode(path.as_ref()))}),
        Err(_) => json!({"uri": encode(path.as_ref())}),
    };
    let physical = match (&location.file, location.line, &location.module) {
        (Some(file), Some(line), _) => {
            let region = present(json!({"startLine": line, "startColumn": location.column}));
            json!({"artifactLocation": artifact(file), "region": region})
        }
        (_, _, Some(module)) => {
            json!({"artifactLocation": artifact(module), "address": {"relativeAddress": location.address}})
        }
        _ => json!({"address": {"absoluteAddress": location.address}}),
    };
    json!({"physicalLocation": physical, "logicalLocations": [{"fullyQualifiedName": location.label(), "kind": "function"}]})
}

fn result(finding: &Finding, root: &Path) -> Value {
    let words = explain(finding);
    let facts = words.facts.iter().map(|(label, value)| format!("{label}: {value}"));
    let sentences: Vec<_> = [words.headline].into_iter().chain(facts).chain(words.notes).chain(words.help).collect();
    let of_object =
        finding.object.iter().flat_map(|object| [("allocated", &object.allocated), ("freed", &object.freed)]);
    let stacks: Vec<_> =
        [("found", &finding.stack)].into_iter().chain(of_object).filter(|(_, stack)| !stack.is_empty()).collect();
    let related = stacks.iter().filter(|(name, _)| *name != "found").filter_map(|(name, stack)| {
        let mut related = location(user_site(stack)?, root);
        related["message"] = message(&format!("the block was {name} here"));
        Some(related)
    });
    let stack = |(name, stack): &(&str, &Vec<Location>)| {
        let frame = |frame: &Location| present(json!({"location": location(frame, root), "module": frame.module}));
        json!({"message": message(name), "frames": stack.iter().map(frame).collect::<Value>()})
    };
    let suppression = |rule: &super::Rule| json!({"kind": "external", "justification": rule.to_string()});
    json!({
        "ruleId": finding.kind.name(),
        "ruleIndex": Kind::ALL.iter().position(|kind| *kind == finding.kind),
        "level": "error",
        "message": message(&sentences.join("; ")),
        "locations": finding.site().map(|site| location(site, root)).into_iter().collect::<Value>(),
        "relatedLocations": related.collect::<Value>(),
        "stacks": stacks.iter().map(stack).collect::<Value>(),
        "occurrenceCount": finding.count,
        "partialFingerprints": {"cutrace/v1": format!("{:08x}", crc32fast::hash(finding.identity().as_bytes()))},
        "suppressions": finding.suppressed_by.iter().map(suppression).collect::<Value>(),
        "properties": {"ranks": finding.ranks()},
    })
}

fn description(kind: Kind) -> &'static str {
    match kind {
        Kind::Overflow => "An access goes past the end of its buffer",
        Kind::Underflow => "An access starts before its buffer",
        Kind::UseAfterFree => "A block is used after it was freed",
        Kind::DoubleFree => "A block is freed twice",
        Kind::InvalidFree => "A pointer is freed that no allocation returned",
        Kind::MismatchedFree => "A block is freed by the wrong function or with the wrong size",
        Kind::Overlap => "A copy's source and destination overlap",
        Kind::BadLimit => "A fortified call has a limit larger than its buffer",
        Kind::WrongDirection => "A CUDA copy's direction does not match its pointers",
        Kind::Leak => "Nothing points to a block at exit",
        Kind::StackExhaustion => "A thread runs out of stack",
        Kind::Crash => "A process dies of a signal",
        Kind::DeviceFault => "A kernel faults on the GPU",
    }
}
