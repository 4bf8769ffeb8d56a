//! Makes rules that accept a report's findings. They name functions and not lines, so they outlast edits.

use std::collections::HashSet;
use std::io::{self, Write};

use super::condition::Key;
use super::subject::{NO_SITE, call_chain};
use crate::report::kinds::{self, KINDS};
use crate::report::{Finding, Report, explain};
use crate::symbols::{Location, without_parameters};
use crate::text::{file_name, printable};

/// Writes a narrow rule for each of a report's findings that is not suppressed yet.
pub fn write_suppressions(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut written = HashSet::new();
    for finding in &report.findings {
        let rule = rule_for(finding);
        if written.insert(rule.clone()) {
            // The output may be appended to a file whose last line has no end.
            writeln!(out, "\n# {}\n{rule}", printable(&explain(finding).headline))?;
        }
    }
    Ok(())
}

fn rule_for(finding: &Finding) -> String {
    let site = finding.site();
    let label = site.map_or(NO_SITE.into(), Location::label);
    let file = site.and_then(|site| site.file.as_deref());
    let module = site.and_then(|site| site.module.as_deref());
    let origin = call_chain(finding.origin());
    let only_repeats_site = finding.is_known_by_allocation() && origin == without_parameters(&label);
    let conditions = [
        (Key::Kind, Some(KINDS[kinds::index_of(finding)].name)),
        (Key::Call, finding.faulty_call()),
        (Key::Kernel, finding.kernel.as_deref().map(without_parameters)),
        (Key::Variable, finding.object.as_ref().and_then(|object| object.name.as_deref())),
        if finding.cycle.is_empty() {
            (Key::Site, Some(without_parameters(&label)))
        } else {
            // Which function of a cycle was innermost is chance.
            (Key::Function, site.and_then(|site| site.function.as_deref()).map(without_parameters))
        },
        if file.is_some() { (Key::File, file.map(file_name)) } else { (Key::Module, module.map(file_name)) },
        (Key::Allocated, Some(origin.as_str()).filter(|_| !only_repeats_site)),
    ];
    let written = |(key, pattern): (Key, Option<&str>)| Some(key.written(pattern.filter(|text| !text.is_empty())?));
    conditions.into_iter().filter_map(written).collect::<Vec<_>>().join(" ")
}
