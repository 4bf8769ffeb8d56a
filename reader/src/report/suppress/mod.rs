//! Rules for findings that are counted but do not fail a run.
//!
//! A rule is one line of `key=pattern` conditions, all of which must hold:
//!
//! ```text
//! # The vendor has been told.
//! kind=overflow module=libvendor.so*
//! kind=leak function="cache::fill*" file=third_party/*
//! ```

mod condition;
mod foreign;
mod generate;
mod index;
mod subject;

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use generate::write_suppressions;

use super::Finding;
use crate::text::{lossy, path};
use crate::trace::Trace;
use condition::Condition;
use index::Index;
use subject::Subject;

const MAX_FILE_MIB: u64 = 16;

/// One line of a suppression file.
#[derive(Debug, Clone)]
pub struct Rule {
    /// The file that holds it.
    pub file: PathBuf,
    /// Its line there, from 1.
    pub line: usize,
    /// As it was written.
    pub text: String,
    conditions: Arc<[Condition]>,
    /// Whether it holds only for the traces that were recorded with its file.
    is_recorded: bool,
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}: {}", self.file.display(), self.line, self.text)
    }
}

/// A suppression file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SuppressionError {
    #[error("cannot read the suppressions in {}: {problem}", file.display())]
    Unreadable { file: PathBuf, problem: io::Error },
    #[error("{}, line {line}: {problem}", file.display())]
    BadLine { file: PathBuf, line: usize, problem: String },
}

/// The rules of any number of files.
#[derive(Debug, Clone, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
    files: HashSet<PathBuf>,
    index: OnceLock<Index>,
}

impl Suppressions {
    /// Adds a file's rules, for all traces.
    pub fn add_file(&mut self, file: &Path) -> Result<(), SuppressionError> {
        self.add(file, false)
    }

    /// Adds the rules of the file that `trace` was recorded with, if there is one, for the traces that share it.
    pub fn add_recorded(&mut self, trace: &Trace) -> Result<(), SuppressionError> {
        let Some(file) = trace.process().options.suppress.as_deref().map(path) else { return Ok(()) };
        // The name may have meant a pipe or a terminal to the traced process, and must not block the reader.
        crate::trace::open_regular(file)
            .map_err(|problem| SuppressionError::Unreadable { file: file.into(), problem })?;
        self.add(file, true)
    }

    fn add(&mut self, file: &Path, is_recorded: bool) -> Result<(), SuppressionError> {
        if self.files.contains(file) {
            return Ok(());
        }
        let text = read(file).map_err(|problem| SuppressionError::Unreadable { file: file.into(), problem })?;
        let lines: Vec<_> = text.split(['\n', '\r']).map(|line| line.trim_start_matches('\u{feff}').trim()).collect();
        let mut rules = Vec::new();
        for (index, text) in lines.iter().enumerate() {
            let line = index + 1;
            let conditions = condition::parse_all(text).map_err(|problem| {
                let problem = foreign::explain(&lines[index..]).unwrap_or(problem);
                SuppressionError::BadLine { file: file.into(), line, problem }
            })?;
            if !conditions.is_empty() {
                let conditions = conditions.into();
                rules.push(Rule { file: file.into(), line, text: text.to_string(), conditions, is_recorded });
            }
        }
        self.rules.extend(rules);
        self.files.insert(file.into());
        self.index.take();
        Ok(())
    }

    /// In the order in which they were added.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The first rule that matches. Each one that does is marked in `used`.
    pub(super) fn first_match(&self, finding: &Finding, trace: &Trace, used: &mut [bool]) -> Option<&Rule> {
        if self.rules.is_empty() {
            return None;
        }
        let recorded = trace.process().options.suppress.as_deref().map(path);
        let subject = Subject::new(finding);
        let mut first = None;
        for index in self.index.get_or_init(|| Index::new(&self.rules)).candidates(&subject) {
            let rule = &self.rules[index];
            let applies = !rule.is_recorded || recorded == Some(&rule.file);
            let is_settled = first.is_some() && used[index];
            if applies && !is_settled && subject.meets(&rule.conditions) {
                used[index] = true;
                first.get_or_insert(rule);
            }
        }
        first
    }

    /// Whether any rule matches.
    pub(super) fn covers(&self, finding: &Finding, trace: &Trace) -> bool {
        self.first_match(finding, trace, &mut vec![false; self.rules().len()]).is_some()
    }
}

fn read(file: &Path) -> io::Result<String> {
    let (limit, mut bytes) = (MAX_FILE_MIB << 20, Vec::new());
    std::fs::File::open(file)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {MAX_FILE_MIB} MiB")));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not plain text; save it as UTF-8"));
    }
    Ok(lossy(&bytes).replace("\r\n", "\n"))
}
