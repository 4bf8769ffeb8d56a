//! Rules for findings that are counted but do not fail a run.
//!
//! A rule is one line of `key=pattern` conditions, all of which must hold:
//!
//! ```text
//! # The vendor has been told.
//! kind=overflow module=libvendor.so*
//! kind=leak function="cache::fill*" file=third_party/*
//! ```

mod generate;

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cutrace_format::finding::Kind;
use wildmatch::WildMatch;

pub use generate::write_suppressions;

use super::Finding;
use crate::symbols::{Location, without_parameters};
use crate::text::{lossy, path};
use crate::trace::Trace;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Key {
    Kind,
    Call,
    Kernel,
    Site,
    Function,
    Module,
    File,
}

const KEYS: [(&str, Key); 7] = [
    ("kind", Key::Kind),
    ("call", Key::Call),
    ("kernel", Key::Kernel),
    ("site", Key::Site),
    ("function", Key::Function),
    ("module", Key::Module),
    ("file", Key::File),
];

/// One line of a suppression file.
#[derive(Debug, Clone)]
pub struct Rule {
    /// The file that holds it.
    pub file: PathBuf,
    /// Its line there, from 1.
    pub line: usize,
    /// As it was written.
    pub text: String,
    conditions: Vec<(Key, WildMatch)>,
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
pub struct Suppressions(Vec<Rule>);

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
        if self.0.iter().any(|rule| rule.file == file) {
            return Ok(());
        }
        let unreadable = |problem| SuppressionError::Unreadable { file: file.into(), problem };
        let mut bytes = Vec::new();
        std::fs::File::open(file)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(unreadable(io::Error::other("it is larger than the limit of 1 MiB")));
        }
        if bytes.contains(&0) {
            return Err(unreadable(io::Error::other("it is not plain text; save it as UTF-8")));
        }
        let text = lossy(&bytes).replace("\r\n", "\n");
        for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
            let text = text.trim_start_matches('\u{feff}').trim();
            let conditions =
                parse(text).map_err(|problem| SuppressionError::BadLine { file: file.into(), line, problem })?;
            if !conditions.is_empty() {
                self.0.push(Rule { file: file.into(), line, text: text.into(), conditions, is_recorded });
            }
        }
        Ok(())
    }

    /// In the order in which they were added.
    pub fn rules(&self) -> &[Rule] {
        &self.0
    }

    pub(super) fn matching<'a>(&'a self, finding: &Finding, trace: &Trace) -> Vec<(usize, &'a Rule)> {
        let recorded = trace.process().options.suppress.as_deref().map(path);
        let applies = |rule: &Rule| !rule.is_recorded || recorded == Some(&rule.file);
        self.0.iter().enumerate().filter(|(_, rule)| applies(rule) && rule.matches(finding)).collect()
    }
}

fn parse(mut rest: &str) -> Result<Vec<(Key, WildMatch)>, String> {
    let mut conditions = Vec::new();
    while !rest.is_empty() && !rest.starts_with('#') {
        let Some((name, after)) = rest.split_once('=').map(|(name, after)| (name.trim_end(), after.trim_start()))
        else {
            return Err(format!(
                "expected key=pattern, such as kind=overflow, and found `{rest}`; quote a pattern that has spaces"
            ));
        };
        let Some((_, key)) = KEYS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
            return Err(format!("unknown key `{name}`; the keys are {}", KEYS.map(|(name, _)| name).join(", ")));
        };
        let (pattern, after) = match after.chars().next() {
            Some(quote @ ('"' | '\'')) => after[1..].split_once(quote).ok_or("a quote is not closed")?,
            _ => after.split_once(char::is_whitespace).unwrap_or((after, "")),
        };
        if pattern.is_empty() || KEYS.iter().any(|(name, _)| pattern.starts_with(&format!("{name}="))) {
            return Err(format!("`{name}` has no pattern; * matches anything"));
        }
        let matcher = if key == Key::Kind { WildMatch::new(&pattern.to_lowercase()) } else { WildMatch::new(pattern) };
        if key == Key::Kind && !Kind::ALL.iter().any(|kind| matcher.matches(kind.name())) {
            return Err(format!("unknown kind `{pattern}`; the kinds are {}", Kind::ALL.map(Kind::name).join(", ")));
        }
        if conditions.iter().any(|(known, _)| *known == key) {
            return Err(format!("`{name}` is given twice; write one rule on each line"));
        }
        conditions.push((key, matcher));
        rest = after.trim_start();
    }
    Ok(conditions)
}

impl Rule {
    /// The conditions on frames must all hold for one frame.
    fn matches(&self, finding: &Finding) -> bool {
        let holds = |frame: Option<&Location>, (key, pattern): &(Key, WildMatch)| {
            let is_name = |name: &String| pattern.matches(name) || pattern.matches(without_parameters(name));
            let is_path = |path: &String| {
                pattern.matches(path) || path.match_indices('/').any(|(slash, _)| pattern.matches(&path[slash + 1..]))
            };
            match key {
                Key::Kind => pattern.matches(finding.kind.name()),
                Key::Call => finding.call.as_ref().is_some_and(is_name),
                Key::Kernel => finding.kernel.as_ref().is_some_and(is_name),
                Key::Site => finding.site().is_some_and(|site| is_name(&site.label())),
                Key::Function => frame.and_then(|frame| frame.function.as_ref()).is_some_and(is_name),
                Key::Module => frame.and_then(|frame| frame.module.as_ref()).is_some_and(is_path),
                Key::File => frame.and_then(|frame| frame.file.as_ref()).is_some_and(is_path),
            }
        };
        let mut frames = finding.main_stack().iter().map(Some).chain([None]);
        frames.any(|frame| self.conditions.iter().all(|condition| holds(frame, condition)))
    }
}
