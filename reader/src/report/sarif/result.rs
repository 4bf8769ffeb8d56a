//! One finding as a SARIF result.

use std::path::Path;

use serde_json::{Value, json};

use super::escaped;
use super::locations::Root;
use crate::json::present;
use crate::report::kinds::{self, KINDS};
use crate::report::{Finding, Report, explain};
use crate::symbols::{Location, user_site};
use crate::text::cut_to;

/// The innermost frames of a stack that are given.
const MAX_FRAMES: usize = 32;
const MAX_NAME_LETTERS: usize = 200;

/// The frame in `stack` from `first` outwards that an alert is best shown at.
fn best_location(first: Option<&Location>, stack: &[Location], root: Root) -> Option<Value> {
    let first = first?;
    let callers = || std::iter::once(first).chain(stack.iter().skip_while(|frame| *frame != first));
    let in_repository = callers().filter(|frame| root.holds(frame));
    in_repository.chain(callers()).find_map(|frame| root.location(frame))
}

/// A finding without any frame in a file is shown at its program, or else at its trace.
fn primary_location(finding: &Finding, report: &Report, root: Root) -> Value {
    let of_allocation = || best_location(finding.origin().next_back(), finding.allocation(), root);
    let stack = [&finding.kernel_stack, finding.main_stack()].concat();
    best_location(finding.culprit(), &stack, root).or_else(of_allocation).unwrap_or_else(|| {
        let process = finding.occurrences.first().and_then(|first| report.processes.get(first.process));
        let program = process.and_then(|process| process.command.first()).map(Path::new);
        let mut files = program.into_iter().chain([finding.trace.as_path()]);
        root.whole_file(files.find(|file| file.file_name().is_some()).unwrap_or("unknown".as_ref()))
    })
}

/// All of a result but its stacks and its fingerprints.
pub(super) fn summary(finding: &Finding, report: &Report, root: Root) -> Value {
    let words = explain(finding);
    let facts = words.facts.iter().map(|(label, value)| format!("{label}: {value}"));
    let remarks = facts.chain(words.notes).chain(words.help);
    // Where room is short, the first sentence stands alone.
    let mut lines = vec![escaped(&words.headline) + "."];
    lines.extend(remarks.map(|remark| escaped(&remark)));

    let freed = finding.object.as_ref().map_or(&[][..], |object| &object.freed);
    let allocated_at = best_location(finding.origin().next_back(), finding.allocation(), root);
    let mut related = Vec::new();
    for (verb, location) in [("allocated", allocated_at), ("freed", best_location(user_site(freed), freed, root))] {
        let Some(mut location) = location else { continue };
        // A related location is shown only if the message links to it.
        let id = related.len() + 1;
        location["id"] = id.into();
        location["message"] = json!({"text": format!("the block was {verb} here")});
        lines.push(format!("the block was [{verb} here]({id})"));
        related.push(location);
    }
    let kind = kinds::index_of(finding);
    json!({
        "ruleId": KINDS[kind].name,
        "ruleIndex": kind,
        "level": "error",
        "message": {"text": lines.join("\n")},
        "locations": [primary_location(finding, report, root)],
        "relatedLocations": related,
        "occurrenceCount": finding.count,
        "suppressions": [],
        "properties": {"ranks": finding.ranks()},
    })
}

/// Under Python, the interpreter's and the frameworks' machine code would leave no room for the script.
fn given_frames(stack: &[Location]) -> Vec<&Location> {
    let has_python = stack.iter().any(Location::is_python);
    let is_given =
        |(depth, frame): &(usize, &Location)| !has_python || *depth == 0 || frame.is_python() || frame.is_users();
    stack.iter().enumerate().filter(is_given).map(|(_, frame)| frame).take(MAX_FRAMES).collect()
}

/// Editors read `stacks`, and GitHub only `codeFlows`, which run from the caller inwards.
pub(super) fn add_stacks(result: &mut Value, finding: &Finding, root: Root) {
    let mut named = vec![("in the kernel", &finding.kernel_stack), ("found", &finding.stack)];
    if let Some(object) = &finding.object {
        named.extend([("allocated", &object.allocated), ("freed", &object.freed)]);
    }
    let stack_frame = |frame: &Location| {
        let module = frame.module.as_ref().filter(|_| frame.language().is_none());
        present(json!({"location": root.location(frame), "module": module}))
    };
    let step = |frame: &Location| {
        let mut location = root.location(frame).filter(|_| root.holds(frame))?;
        location["message"] = json!({"text": escaped(&cut_to(MAX_NAME_LETTERS, &frame.label()))});
        Some(json!({"location": location}))
    };
    let (mut stacks, mut flows) = (Vec::new(), Vec::new());
    for (name, stack) in named.into_iter().filter(|(_, stack)| !stack.is_empty()) {
        let (message, frames) = (json!({"text": name}), given_frames(stack));
        stacks.push(json!({"message": message, "frames": frames.iter().copied().map(stack_frame).collect::<Value>()}));
        let steps: Vec<_> = frames.into_iter().rev().filter_map(step).collect();
        if !steps.is_empty() {
            flows.push(json!({"message": message, "threadFlows": [{"locations": steps}]}));
        }
    }
    result["stacks"] = stacks.into();
    result["codeFlows"] = flows.into();
}
