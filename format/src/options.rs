//! Version 1's recording options. [`flags`](crate::flags) has them all.

use serde::{Deserialize, Serialize};

/// Set by `cutrace run` to a number that names the run: the rings are drained, and findings are printed for the library.
pub const COLLECTOR_VARIABLE: &str = "CUTRACE_COLLECTOR";
/// Set by `cutrace run` to `NAME:PASSWORD`. A process sends a copy of each new finding to the abstract Unix socket
/// of that name: the password, its trace's header and counters, and the essential records that describe it.
pub const ALARM_VARIABLE: &str = "CUTRACE_ALARM";

const MIN_MAX_SIZE: u64 = 256 << 10;
const MAX_MAX_SIZE: u64 = 200 << 30;
const MAX_QUARANTINE: u64 = 4 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum OnError {
    /// Record, then do what the program asked; a bad free is skipped.
    #[default]
    Continue,
    /// Stop before the damage.
    Abort,
    /// Cut the call to fit, and keep strings terminated.
    Clamp,
}

/// Which events go into the trace. The checks are the same at each level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
pub enum Level {
    Findings,
    Allocations,
    #[default]
    All,
}

/// Version 1's options, which are stored by position and therefore frozen. A trace also has every option that was
/// given by its name, as an [`Extension::Setting`](crate::extension::Extension::Setting).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub output: Option<Vec<u8>>,
    pub on_error: OnError,
    pub record: Level,
    pub max_size: u64,
    pub quarantine: u64,
    pub guard: bool,
    pub guard_from: Option<Vec<u8>>,
    pub leaks: bool,
    pub unpool: bool,
    pub suppress: Option<Vec<u8>>,
    pub no_follow: bool,
}

impl Options {
    pub const DEFAULT: Self = Self {
        output: None,
        on_error: OnError::Continue,
        record: Level::All,
        max_size: 256 << 20,
        quarantine: 1 << 20,
        guard: false,
        guard_from: None,
        leaks: false,
        unpool: false,
        suppress: None,
        no_follow: false,
    };
}

impl Default for Options {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Says what was expected instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct BadValue(pub &'static str);

/// What an option takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    /// No value as a flag; `1` or `0` as a variable.
    Nothing,
    /// A path, under this name in the help. It is made absolute, since descendants change directory.
    Path(&'static str),
    Size,
    OneOf(&'static [&'static str]),
}

pub struct Setting {
    pub flag: &'static str,
    pub short: Option<char>,
    pub variable: &'static str,
    pub takes: Takes,
    pub help: &'static str,
    pub apply: fn(&mut Options, &[u8]) -> Result<(), BadValue>,
}

macro_rules! settings {
    ($($field:ident $flag:literal $short:expr, $variable:literal $takes:expr, $parse:expr, $help:literal;)*) => {
        &[$(Setting {
            flag: $flag,
            short: $short,
            variable: $variable,
            takes: $takes,
            help: $help,
            apply: |options, value| $parse(value).map(|parsed| options.$field = parsed),
        }),*]
    };
}

pub static SETTINGS: &[Setting] = settings! {
    output "output" Some('o'), "CUTRACE_OUTPUT" Takes::Path("DIR"), path,
        "Folder for the traces, created if missing [default: a new folder in the working directory]";
    on_error "on-error" None, "CUTRACE_ON_ERROR" Takes::OneOf(&["continue", "abort", "clamp"]), on_error,
        "What a faulty call does: run as asked, stop the process before the damage, or be cut to fit [default: continue]";
    record "record" None, "CUTRACE_RECORD" Takes::OneOf(&["all", "allocations", "findings"]), level,
        "Which events to record; the checks are the same at each level [default: all]";
    max_size "max-size" None, "CUTRACE_MAX_SIZE" Takes::Size, max_size,
        "Disk for one process's events; past it the oldest go [default: 256M]";
    quarantine "quarantine" None, "CUTRACE_QUARANTINE" Takes::Size, quarantine,
        "Freed small blocks that each thread holds back from reuse; more finds later uses after free [default: 1M]";
    guard "guard" None, "CUTRACE_GUARD" Takes::Nothing, switch,
        "End every block at an unmapped page, on host and device, so that a stray load or store faults at once";
    guard_from "guard-from" None, "CUTRACE_GUARD_FROM" Takes::Path("TRACE"), path,
        "Guard only the allocation sites named in that trace's findings";
    leaks "leaks" None, "CUTRACE_LEAKS" Takes::Nothing, switch,
        "At exit, report blocks that nothing points to";
    unpool "unpool" None, "CUTRACE_UNPOOL" Takes::Nothing, switch,
        "Turn off the pools of PyTorch, JAX, CPython and numpy, so that each tensor and small object has its own bounds";
    suppress "suppress" None, "CUTRACE_SUPPRESS" Takes::Path("FILE"), path,
        "Findings to count but not to fail on";
    no_follow "no-follow" None, "CUTRACE_NO_FOLLOW" Takes::Nothing, switch,
        "Do not trace the programs that this one starts";
};

fn path(value: &[u8]) -> Result<Option<Vec<u8>>, BadValue> {
    if value.is_empty() { Err(BadValue("a path")) } else { Ok(Some(value.to_vec())) }
}

pub(crate) fn one_of<T: Copy>(value: &[u8], choices: &[(&str, T)], expected: &'static str) -> Result<T, BadValue> {
    let found = choices.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(value.trim_ascii()));
    found.map(|(_, choice)| *choice).ok_or(BadValue(expected))
}

pub(crate) fn switch(value: &[u8]) -> Result<bool, BadValue> {
    let choices = [
        ("1", true),
        ("true", true),
        ("yes", true),
        ("on", true),
        ("0", false),
        ("false", false),
        ("no", false),
        ("off", false),
    ];
    one_of(value, &choices, "1 or 0")
}

fn on_error(value: &[u8]) -> Result<OnError, BadValue> {
    let choices = [("continue", OnError::Continue), ("abort", OnError::Abort), ("clamp", OnError::Clamp)];
    one_of(value, &choices, "continue, abort or clamp")
}

fn level(value: &[u8]) -> Result<Level, BadValue> {
    let choices = [("all", Level::All), ("allocations", Level::Allocations), ("findings", Level::Findings)];
    one_of(value, &choices, "all, allocations or findings")
}

fn max_size(value: &[u8]) -> Result<u64, BadValue> {
    let size = parse_size(value).filter(|size| (MIN_MAX_SIZE..=MAX_MAX_SIZE).contains(size));
    size.ok_or(BadValue("a size from 256K to 200G, such as 64M"))
}

fn quarantine(value: &[u8]) -> Result<u64, BadValue> {
    parse_size(value).filter(|size| *size <= MAX_QUARANTINE).ok_or(BadValue("a size up to 4G, such as 64M"))
}

/// Parses `4096`, `64K`, `1.5 GiB` or `10MB`. Every unit is a power of 1,024.
pub fn parse_size(value: &[u8]) -> Option<u64> {
    let text = str::from_utf8(value).ok()?.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(text.len()));
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let scale = 1u128 << (10 * ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?);
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    (u128::from(digits) * scale / 10u128.checked_pow(fraction.len() as u32)?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, size) in [("4096", 4096), ("64K", 65536), (" 1.5 GiB\r", 3 << 29), ("10mb", 10 << 20), ("7B", 7)] {
            assert_eq!(parse_size(text.as_bytes()), Some(size), "{text}");
        }
        for text in ["", "M", "-1", "1X", "1,5M", "99999999999T"] {
            assert_eq!(parse_size(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_bad_value_leaves_the_option_alone() {
        let mut options = Options::default();
        let setting = SETTINGS.iter().find(|setting| setting.flag == "on-error").unwrap();
        assert_eq!((setting.apply)(&mut options, b"clamp"), Ok(()));
        assert_eq!((setting.apply)(&mut options, b"stop"), Err(BadValue("continue, abort or clamp")));
        assert_eq!(options.on_error, OnError::Clamp);
    }
}
