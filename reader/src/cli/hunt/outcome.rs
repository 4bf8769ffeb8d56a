//! What a run gave, and whether another gave something else.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, Read};
use std::process::ExitStatus;

use super::sighting::Signature;

/// A longer line counts as several.
const LONGEST_LINE: u64 = 64 << 10;
/// Only the lines within this much can be quoted.
const KEPT_BYTES: usize = 4 << 20;
const QUOTED_BYTES: usize = 60;
const MOST_LINES_NAMED: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Status(ExitStatus),
    /// It went on for much longer than it should, or wrote without end.
    Stopped,
}

impl Ending {
    fn words(self) -> String {
        match self {
            Self::Status(status) => format!("ends with {}", status.to_string().replacen(':', "", 1)),
            Self::Stopped => "does not end".into(),
        }
    }
}

/// Stdout, or a file.
#[derive(Debug, Clone, Default)]
pub struct Text {
    name: String,
    hashes: Vec<u64>,
    first_lines: Vec<Vec<u8>>,
}

impl Text {
    pub fn read(name: String, source: impl Read) -> io::Result<Self> {
        let (mut text, mut source) = (Self { name, ..Self::default() }, BufReader::new(source));
        let (mut line, mut total) = (Vec::new(), 0);
        while source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            let mut hasher = DefaultHasher::new();
            hasher.write(&line);
            text.hashes.push(hasher.finish());
            total += line.len();
            if total <= KEPT_BYTES {
                text.first_lines.push(line.clone());
            }
            line.clear();
        }
        Ok(text)
    }

    fn unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = usize> + 'a {
        (0..self.hashes.len().max(other.hashes.len())).filter(|line| self.hashes.get(*line) != other.hashes.get(*line))
    }

    /// Quotes a line around its first difference from the other text's.
    fn quote(&self, other: &Self, line: usize) -> String {
        let Some(own) = self.first_lines.get(line) else {
            return if line < self.hashes.len() { "something else" } else { "missing" }.into();
        };
        let others = other.first_lines.get(line).map_or(&[][..], Vec::as_slice);
        let shared = own.iter().zip(others).take_while(|(one, other)| one == other).count();
        let own = own.strip_suffix(b"\n").unwrap_or(own);
        let start = shared.saturating_sub(QUOTED_BYTES / 2).min(own.len());
        let end = own.len().min(start + QUOTED_BYTES);
        let dots = |is_cut| if is_cut { "..." } else { "" };
        format!("{}\"{}\"{}", dots(start > 0), own[start..end].escape_ascii(), dots(end < own.len()))
    }
}

#[derive(Debug, Clone)]
pub struct Outcome {
    pub ending: Ending,
    /// These count because cutrace lets a program survive what would have ended it, such as a bad free.
    pub findings: BTreeSet<Signature>,
    pub texts: Vec<Text>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum VaryingLines {
    Some(BTreeSet<usize>),
    All,
}

/// An outcome, less the parts that have been seen to vary for no reason.
#[derive(Debug, Clone)]
pub struct Reference {
    outcome: Outcome,
    ending_varies: bool,
    findings_vary: bool,
    lines: Vec<VaryingLines>,
}

impl Reference {
    pub fn new(outcome: Outcome) -> Self {
        let lines = vec![VaryingLines::Some(BTreeSet::new()); outcome.texts.len()];
        Self { outcome, ending_varies: false, findings_vary: false, lines }
    }

    /// Another outcome, with the same parts left out.
    pub fn moved_to(&self, outcome: Outcome) -> Self {
        Self { outcome, lines: self.lines.clone(), ..*self }
    }

    pub fn leave_out_findings(&mut self) {
        self.findings_vary = true;
    }

    /// Leaves out all that another has, which was made by [`moved_to`](Self::moved_to).
    pub fn leave_out_like(&mut self, other: &Self) {
        *self = other.moved_to(self.outcome.clone());
    }

    pub fn ends_like(&self, other: &Outcome) -> bool {
        self.ending_varies || self.outcome.ending == other.ending
    }

    /// Takes an outcome that should have been the same.
    pub fn learn(&mut self, other: &Outcome) {
        self.ending_varies |= self.outcome.ending != other.ending;
        self.findings_vary |= self.outcome.findings != other.findings;
        for ((own, other), varying) in self.outcome.texts.iter().zip(&other.texts).zip(&mut self.lines) {
            match varying {
                VaryingLines::Some(lines) if own.hashes.len() == other.hashes.len() => lines.extend(own.unlike(other)),
                _ => *varying = VaryingLines::All,
            }
        }
    }

    /// What the other outcome does instead, as a clause.
    pub fn difference(&self, other: &Outcome) -> Option<String> {
        if !self.ends_like(other) {
            return Some(format!(
                "the program {}; with zeros it {}",
                other.ending.words(),
                self.outcome.ending.words()
            ));
        }
        for ((own, other), varying) in self.outcome.texts.iter().zip(&other.texts).zip(&self.lines) {
            if let VaryingLines::Some(varying) = varying
                && let Some(line) = own.unlike(other).find(|line| !varying.contains(line))
            {
                let (now, before) = (other.quote(own, line), own.quote(other, line));
                return Some(format!("line {} of {} is {now}; with zeros it is {before}", line + 1, own.name));
            }
        }
        let (own, other) = (&self.outcome.findings, &other.findings);
        let changed = other.difference(own).chain(own.difference(other)).next().filter(|_| !self.findings_vary)?;
        let (now, before) = if other.contains(changed) { ("has", "has not") } else { ("lacks", "has") };
        Some(format!("the program {now} a finding ({}) that with zeros it {before}", changed.kind.name()))
    }

    /// Names the parts that are left out.
    pub fn varying_parts(&self) -> Vec<String> {
        let mut parts = Vec::new();
        parts.extend(self.ending_varies.then(|| "the exit status".into()));
        for (Text { name, .. }, varying) in self.outcome.texts.iter().zip(&self.lines) {
            match varying {
                VaryingLines::All => parts.push(format!("all of {name}")),
                VaryingLines::Some(lines) if lines.len() > MOST_LINES_NAMED => {
                    parts.push(format!("{} lines of {name}", lines.len()))
                }
                VaryingLines::Some(lines) => {
                    parts.extend(lines.iter().map(|line| format!("line {} of {name}", line + 1)))
                }
            }
        }
        parts.extend(self.findings_vary.then(|| "the findings".into()));
        parts
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn printing(text: &str, status: i32) -> Outcome {
        let texts = vec![Text::read("stdout".into(), text.as_bytes()).unwrap()];
        Outcome { ending: Ending::Status(ExitStatus::from_raw(status << 8)), findings: BTreeSet::new(), texts }
    }

    #[test]
    fn a_line_that_varies_leaves_the_others_to_be_compared() {
        let mut reference = Reference::new(printing("took 1\nsum 5\n", 0));
        reference.learn(&printing("took 2\nsum 5\n", 0));
        assert_eq!(reference.varying_parts(), ["line 1 of stdout"]);
        assert_eq!(reference.difference(&printing("took 3\nsum 5\n", 0)), None);
        assert_eq!(
            reference.difference(&printing("took 3\nsum \x1b\n", 0)).unwrap(),
            r#"line 2 of stdout is "sum \x1b"; with zeros it is "sum 5""#
        );
        assert!(reference.difference(&printing("took 3\n", 0)).unwrap().contains("is missing"));
    }

    #[test]
    fn a_length_that_varies_leaves_the_status() {
        let mut reference = Reference::new(printing("a\n", 0));
        reference.learn(&printing("a\nb\n", 0));
        assert_eq!(reference.difference(&printing("c", 0)), None);
        assert_eq!(
            reference.difference(&printing("c", 1)).unwrap(),
            "the program ends with exit status 1; with zeros it ends with exit status 0"
        );
    }
}
