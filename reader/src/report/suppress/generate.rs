//! Makes rules that accept a report's findings.

use std::io::{self, Write};

use crate::report::{Report, explain};
use crate::symbols::{Location, without_parameters};
use crate::text::{file_name, printable};

/// Writes a narrow rule for each of a report's findings that is not suppressed yet.
pub fn write_suppressions(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut written = std::collections::HashSet::new();
    for finding in &report.findings {
        let site = finding.site();
        let label = site.map(Location::label);
        let file = site.and_then(|site| site.file.as_deref());
        let conditions = [
            ("kind", Some(finding.kind.name())),
            ("call", finding.call.as_deref().filter(|_| !finding.is_found_later())),
            ("kernel", finding.kernel.as_deref().map(without_parameters)),
            // Which function of a cycle was innermost is chance.
            (if finding.cycle.is_empty() { "site" } else { "function" }, label.as_deref().map(without_parameters)),
            ("file", file.map(file_name)),
            ("module", site.and_then(|site| site.module.as_deref()).filter(|_| file.is_none()).map(file_name)),
        ];
        let is_usable = |(key, value): &(&str, Option<&str>)| {
            value.is_some() && (*key != "function" || site.is_some_and(|site| site.function.is_some()))
        };
        let condition = |(key, value): (&str, Option<&str>)| {
            let pattern =
                value.unwrap_or_default().replace(|letter: char| letter.is_control() || "\"'".contains(letter), "?");
            if pattern.contains(char::is_whitespace) {
                format!("{key}=\"{pattern}\"")
            } else {
                format!("{key}={pattern}")
            }
        };
        let rule = conditions.into_iter().filter(is_usable).map(condition).collect::<Vec<_>>().join(" ");
        if written.insert(rule.clone()) {
            // The output may be appended to a file whose last line has no end.
            writeln!(out, "\n# {}\n{rule}", printable(&explain(finding).headline))?;
        }
    }
    Ok(())
}
