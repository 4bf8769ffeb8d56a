//! One process's findings as they were recorded, for a test runner: each test is shown its own stack.

use super::{Finding, Report, Suppressions, process};
use crate::symbols::Symbolizer;
use crate::trace::Trace;

impl Report {
    #[doc(hidden)]
    pub fn unmerged(trace: &Trace, symbolizer: &Symbolizer, suppressions: &Suppressions) -> Self {
        let mut findings = Finding::all_of(trace, 0, symbolizer, suppressions);
        findings.retain(|finding| !suppressions.covers(finding, trace));
        Self { processes: process::list(std::slice::from_ref(trace)), findings, ..Self::default() }
    }
}
