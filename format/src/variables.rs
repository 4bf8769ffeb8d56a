//! The `CUTRACE_*` variables that are no options, and those that are mistyped.

use std::fmt;

use crate::flags::Flag;
use crate::options::{ALARM_VARIABLE, COLLECTOR_VARIABLE};
use crate::trial::TRIAL_VARIABLE;

pub const PREFIX: &str = "CUTRACE_";
/// The variables that have been warned of, with commas between. Descendants do not warn of those again.
pub const WARNED_VARIABLE: &str = "CUTRACE_WARNED";

const NO_OPTIONS: [&str; 6] = [
    COLLECTOR_VARIABLE,
    ALARM_VARIABLE,
    TRIAL_VARIABLE,
    WARNED_VARIABLE,
    "CUTRACE_PREBUILT_LIBRARY",
    "CUTRACE_LIBRARY_HASH",
];
const TESTS_PREFIX: &str = "CUTRACE_TEST_";
/// No more of a name is compared or shown.
const LONGEST_NAME: usize = 64;

/// A variable that looks like one of cutrace's, and is none. It displays as the warning.
#[derive(Debug, Clone, Copy)]
pub struct Unknown<'a>(&'a [u8]);

impl<'a> Unknown<'a> {
    pub fn new(name: &'a [u8]) -> Option<Self> {
        let mut known = Flag::all().map(|flag| flag.variable).chain(NO_OPTIONS);
        let is_meant_for_us = name.starts_with(PREFIX.as_bytes()) && !name.starts_with(TESTS_PREFIX.as_bytes());
        (is_meant_for_us && !known.any(|known| known.as_bytes() == name)).then_some(Self(name))
    }

    fn name(self) -> &'a [u8] {
        &self.0[..self.0.len().min(LONGEST_NAME)]
    }

    /// The option that was most likely meant, if any is near.
    fn nearest(self) -> Option<&'static str> {
        let given = self.name()[PREFIX.len()..].to_ascii_uppercase();
        let nearness = |variable: &'static str| {
            let option = &variable.as_bytes()[PREFIX.len()..];
            let edits = edits_between(&given, option);
            let holds =
                |whole: &[u8], part: &[u8]| part.len() > 2 && whole.windows(part.len()).any(|each| each == part);
            let is_near = edits <= option.len().div_ceil(3) || holds(option, &given) || holds(&given, option);
            is_near.then_some((edits, variable))
        };
        Flag::all().filter_map(|flag| nearness(flag.variable)).min().map(|(_, variable)| variable)
    }
}

impl fmt::Display for Unknown<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "ignoring {}, which is no option; ", self.name().escape_ascii())?;
        match self.nearest() {
            Some(variable) => write!(formatter, "did you mean {variable}?"),
            None => formatter.write_str("`cutrace run --help` lists them"),
        }
    }
}

/// The value of [`WARNED_VARIABLE`].
#[derive(Debug, Clone, Default)]
pub struct Warned(Vec<u8>);

impl Warned {
    pub fn new(inherited: &[u8]) -> Self {
        Self(inherited.into())
    }

    /// Returns whether the variable is new to the list.
    pub fn insert(&mut self, name: &[u8]) -> bool {
        let name: Vec<_> = name.iter().map(|byte| if *byte == b',' { b'_' } else { *byte }).collect();
        if self.0.split(|byte| *byte == b',').any(|listed| listed == name) {
            return false;
        }
        if !self.0.is_empty() {
            self.0.push(b',');
        }
        self.0.extend(name);
        true
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// What the name of `cutrace run`'s socket ends in: how it is sandboxed, from its `/proc/self/status`. A process whose
/// own differs has a seccomp filter more, which may kill it for using a socket.
pub fn sandbox_suffix(status: &[u8]) -> String {
    let lines = status.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"Seccomp"));
    let digits = lines.flatten().filter(|byte| byte.is_ascii_digit()).map(|digit| char::from(*digit));
    std::iter::once('.').chain(digits).collect()
}

/// Levenshtein's distance, a row of its table at a time.
fn edits_between(one: &[u8], other: &[u8]) -> usize {
    let mut row: Vec<_> = (0..=other.len()).collect();
    for letter in one {
        let mut diagonal = row[0];
        row[0] += 1;
        for (column, other_letter) in other.iter().enumerate() {
            let replaced = diagonal + usize::from(letter != other_letter);
            diagonal = row[column + 1];
            row[column + 1] = replaced.min(row[column] + 1).min(diagonal + 1);
        }
    }
    row[other.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_option_is_offered() {
        for (given, meant) in [
            ("CUTRACE_GAURD", Some("CUTRACE_GUARD")),
            ("CUTRACE_on-error", Some("CUTRACE_ON_ERROR")),
            ("CUTRACE_OUTPUT_DIR", Some("CUTRACE_OUTPUT")),
            ("CUTRACE_SUPPRESSIONS", Some("CUTRACE_SUPPRESS")),
            ("CUTRACE_GUARDFROM", Some("CUTRACE_GUARD_FROM")),
            ("CUTRACE_VERBOSE", None),
            ("CUTRACE_", None),
        ] {
            assert_eq!(Unknown::new(given.as_bytes()).unwrap().nearest(), meant, "{given}");
        }
    }

    #[test]
    fn what_means_something_is_not_unknown() {
        for name in ["CUTRACE_LEAKS", "CUTRACE_SAMPLING", "CUTRACE_ALARM", "CUTRACE_TEST_KILLS", "CUTRACE", "PATH"] {
            assert!(Unknown::new(name.as_bytes()).is_none(), "{name}");
        }
    }
}
