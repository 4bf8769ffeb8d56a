//! The report as JSON. Fields are only ever added; `docs/reports.md` lists them.

use std::io::{self, Write};

use cutrace_format::finding::{Access, Bound, Detail, Detection, Outcome};
use serde_json::{Value, json};

use super::finding::detail;
use super::{Finding, Object, Process, Report, Rule, explain, process};
pub use crate::json::frame;
use crate::json::{present, write_document};
use crate::symbols::demangle;
use crate::text::lossy;
use crate::trace::Ending;

const SCHEMA: u32 = 1;

/// Writes the whole report.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let document = json!({
        "schema": SCHEMA,
        "processes": list(&report.processes, process),
        "findings": list(&report.findings, finding),
        "suppressed": list(&report.suppressed, finding),
        "unused_suppressions": list(&report.unused_suppressions, rule),
        "notes": report.notes,
        "complete": !report.is_incomplete(),
        "unreadable": report.unreadable,
    });
    write_document(&document, out)
}

fn list<T>(items: &[T], each: impl Fn(&T) -> Value) -> Value {
    items.iter().map(each).collect()
}

fn rule(rule: &Rule) -> Value {
    json!({"file": rule.file.to_string_lossy(), "line": rule.line, "rule": rule.text})
}

fn process(process: &Process) -> Value {
    let (status, signal) = match process.ending {
        Some(Ending::Exited(status)) => (Some(status), None),
        Some(Ending::Killed(number)) => (None, Some(process::signal(number))),
        None => (None, None),
    };
    present(json!({
        "pid": process.pid,
        "parent": process.parent,
        "command": process.command,
        "events": process.events,
        "events_lost": process.events_lost,
        "host": process.host,
        "rank": process.rank,
        "trace": process.trace.to_string_lossy(),
        "exit_status": status,
        "signal": signal,
        "findings": process.findings,
        "findings_unrecorded": process.findings_unrecorded,
        "caveats": process.caveats,
        "out_of_memory": process.out_of_memory,
        "kernels": process.coverage.json(),
        "sampling": process.guards.json(),
        "damage": list(&process.damage, |damage| damage.to_string().into()),
    }))
}

fn object(object: &Object) -> Value {
    let bound = match object.bound {
        Bound::Exact => "exact",
        Bound::Fortify => "fortify",
        Bound::Frame { .. } => "frame",
        Bound::Unknown => "unknown",
    };
    present(json!({
        "region": object.region_name(),
        "size": object.size,
        "name": object.name,
        "bound": bound,
        "allocated": list(&object.allocated, frame),
        "freed": list(&object.freed, frame),
    }))
}

/// A finding as every JSON output has it.
pub fn finding(finding: &Finding) -> Value {
    let recorded = &finding.recorded;
    let if_any = |list: Value| Some(list).filter(|list| *list != json!([]));
    let launch = detail!(recorded, Detail::Launch(launch) => {
        json!({"number": launch.number, "grid": launch.grid, "block": launch.block})
    });
    let launch_range = detail!(recorded, Detail::LaunchRange { first, last, kernels } => {
        json!({"first": first, "last": last, "kernels": list(kernels, |name| demangle(name).into())})
    });
    let recursion = detail!(recorded, Detail::Recursion(recursion) => recursion);
    let processes = list(&finding.occurrences, |each| {
        present(json!({"pid": each.pid, "host": each.host, "rank": each.rank, "count": each.count}))
    });
    let arguments = list(
        &finding.arguments,
        |each| json!({"index": each.index, "offset": each.offset, "object": object(&each.object)}),
    );
    let threads = list(&finding.threads, |each| {
        let (roles, created) = (list(&each.roles, |role| role.name().into()), if_any(list(&each.created, frame)));
        present(
            json!({"id": each.id, "main": each.is_main, "roles": roles, "creator": each.creator, "created": created}),
        )
    });
    let last_calls = list(&finding.last_calls, |each| {
        present(json!({"call": each.name, "size": each.size, "site": each.site.as_ref().map(frame)}))
    });
    present(json!({
        "kind": finding.kind_name(),
        "message": explain(finding).headline,
        "access": finding.access.map(Access::name),
        "call": finding.call,
        "size": finding.size,
        "offset": finding.offset,
        "member": finding.member(),
        "effect": finding.unset.as_ref().map(|unset| &unset.effect),
        "source": finding.source,
        "format": detail!(recorded, Detail::Format(format) => lossy(format)),
        "limit": detail!(recorded, Detail::Limit(limit) => limit),
        "count": finding.count,
        "pid": finding.pid,
        "thread": finding.thread,
        "threads": if_any(threads),
        "processes": processes,
        "ranks": if_any(finding.ranks().into()),
        "detected": if finding.unset.is_some() { "hunt" } else if finding.is_from_check { "check" } else { detection(recorded.detection) },
        "outcome": outcome(recorded.outcome),
        "stack": list(&finding.stack, frame),
        "object": finding.object.as_ref().map(object),
        "kernel": finding.kernel,
        "kernel_stack": if_any(list(&finding.kernel_stack, frame)),
        "thread_index": finding.thread_index,
        "block_index": finding.block_index,
        "exception": finding.device_exception,
        "launch": launch,
        "launch_range": launch_range,
        "arguments": if_any(arguments),
        "cuda_error": detail!(recorded, Detail::CudaError(error) => error),
        "signal": finding.signal,
        "follows": finding.cause.as_ref().map(|cause| json!({"message": cause.headline, "proven": cause.is_proven})),
        "cycle": recursion.map(|_| finding.cycle_names()),
        "depth": recursion.map(|recursion| recursion.depth),
        "stack_limit": recursion.map(|recursion| recursion.stack_limit),
        "leaked": finding.leaked.map(|(blocks, bytes)| json!({"blocks": blocks, "bytes": bytes})),
        "last_calls": if_any(last_calls),
        "suppressed_by": finding.suppressed_by.as_ref().map(rule),
    }))
}

fn detection(detection: Detection) -> &'static str {
    match detection {
        Detection::Call => "call",
        Detection::AtFree => "free",
        Detection::AtReuse => "reuse",
        Detection::AtExit => "exit",
        Detection::AtCrash => "crash",
        Detection::GuardPage => "guard-page",
        Detection::Signal => "signal",
        Detection::Device => "device",
    }
}

fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ran => "ran",
        Outcome::Skipped => "skipped",
        Outcome::Clamped => "clamped",
        Outcome::Aborted => "aborted",
        Outcome::FortifyAborted => "fortify-aborted",
        Outcome::Refused => "refused",
        Outcome::Fatal => "fatal",
    }
}
