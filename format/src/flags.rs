//! Every recording option: version 1's [`SETTINGS`], and the later ones in a table that can grow.
//!
//! A new option is a field of [`LaterOptions`] and a row of `LATER`. That makes it a flag of `cutrace run` and a
//! variable, which descendants inherit and a trace records.

use crate::options::{BadValue, OnError, Options, SETTINGS, Setting, Takes, one_of, switch};

/// Which launches run a checked copy of their kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckLaunches {
    /// The first of each kind, and then a sample.
    Sampled,
    All,
    None,
}

/// The options that [`Options`] has no room for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LaterOptions {
    /// The share of run time for exact checks, from 0 to 1.
    pub sampling: f64,
    /// As given. [`launches_to_check`](Self::launches_to_check) says what applies.
    pub check_launches: Option<CheckLaunches>,
    pub keep_allocator: bool,
    pub no_python_frames: bool,
    /// `--on-error trap`, which is [`OnError::Continue`] with a stop in the debugger.
    pub traps: bool,
}

impl LaterOptions {
    pub const DEFAULT: Self =
        Self { sampling: 0.03, check_launches: None, keep_allocator: false, no_python_frames: false, traps: false };

    pub fn launches_to_check(&self, options: &Options) -> CheckLaunches {
        match self.check_launches {
            None if options.guard => CheckLaunches::All,
            None | Some(CheckLaunches::Sampled) if self.sampling == 0.0 => CheckLaunches::None,
            given => given.unwrap_or(CheckLaunches::Sampled),
        }
    }
}

impl Default for LaterOptions {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// What a flag takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// No value as a flag; `1` or `0` as a variable.
    Nothing,
    /// A path, under this name in the help. It is made absolute, since descendants change directory.
    Path(&'static str),
    /// Text, under this name in the help.
    Text(&'static str),
    OneOf(&'static [&'static str]),
}

#[derive(Clone, Copy)]
pub struct Flag {
    /// Without the dashes.
    pub name: &'static str,
    pub short: Option<char>,
    pub variable: &'static str,
    pub takes: Value,
    pub help: &'static str,
    target: Target,
}

#[derive(Clone, Copy)]
enum Target {
    First(&'static Setting),
    Later(fn(&mut LaterOptions, &[u8]) -> Result<(), BadValue>),
    /// It has gained a value that [`OnError`] cannot hold.
    OnError,
}

impl Flag {
    pub fn all() -> impl Iterator<Item = Self> {
        SETTINGS.iter().map(Self::of_setting).chain(LATER.iter().copied())
    }

    /// Sets the option in whichever of the two holds it. A bad value changes nothing.
    pub fn apply(&self, first: &mut Options, later: &mut LaterOptions, value: &[u8]) -> Result<(), BadValue> {
        match self.target {
            Target::First(setting) => (setting.apply)(first, value),
            Target::Later(apply) => apply(later, value),
            Target::OnError => on_error(value).map(|parsed| (first.on_error, later.traps) = parsed),
        }
    }

    fn of_setting(setting: &'static Setting) -> Self {
        if setting.flag == ON_ERROR.name {
            return ON_ERROR;
        }
        let takes = match setting.takes {
            Takes::Nothing => Value::Nothing,
            Takes::Path(name) => Value::Path(name),
            Takes::Size => Value::Text("SIZE"),
            Takes::OneOf(choices) => Value::OneOf(choices),
        };
        let Setting { flag, short, variable, help, .. } = *setting;
        Self { name: flag, short, variable, takes, help, target: Target::First(setting) }
    }
}

macro_rules! later_flags {
    ($($field:ident $name:literal $variable:literal $takes:expr, $parse:expr, $help:literal;)*) => {
        &[$(Flag {
            name: $name,
            short: None,
            variable: $variable,
            takes: $takes,
            help: $help,
            target: Target::Later(|options, value| $parse(value).map(|parsed| options.$field = parsed)),
        }),*]
    };
}

static LATER: &[Flag] = later_flags! {
    sampling "sampling" "CUTRACE_SAMPLING" Value::Text("PERCENT"), share,
        "Share of run time for guard pages on a sample of blocks, and for checked kernels, after a small allowance at the start; 0 turns them off [default: 3]";
    check_launches "check-launches" "CUTRACE_CHECK_LAUNCHES" Value::OneOf(&["sampled", "all", "none"]), check_launches,
        "Which launches run a copy of their kernel that checks every load and store [default: sampled; all with --guard]";
    keep_allocator "keep-allocator" "CUTRACE_KEEP_ALLOCATOR" Value::Nothing, switch,
        "Leave a shared jemalloc, tcmalloc or mimalloc in charge, with the heap unchecked";
    no_python_frames "no-python-frames" "CUTRACE_NO_PYTHON_FRAMES" Value::Nothing, switch,
        "Do not read a Python interpreter's frames, so that stacks are native and cost less";
};

const ON_ERROR: Flag = Flag {
    name: "on-error",
    short: None,
    variable: "CUTRACE_ON_ERROR",
    takes: Value::OneOf(&["continue", "abort", "clamp", "trap"]),
    help: "What a faulty call does: run as asked, stop the process before the damage, be cut to fit, or stop in an \
           attached debugger and then run [default: continue]",
    target: Target::OnError,
};

fn on_error(value: &[u8]) -> Result<(OnError, bool), BadValue> {
    let choices = [
        ("continue", (OnError::Continue, false)),
        ("abort", (OnError::Abort, false)),
        ("clamp", (OnError::Clamp, false)),
        ("trap", (OnError::Continue, true)),
    ];
    one_of(value, &choices, "continue, abort, clamp or trap")
}

fn share(value: &[u8]) -> Result<f64, BadValue> {
    let text = str::from_utf8(value).unwrap_or_default().trim();
    let percent = text.strip_suffix('%').unwrap_or(text).trim_end().parse::<f64>().ok();
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or(BadValue("a percentage from 0 to 100, such as 3 or 0.5"))
}

fn check_launches(value: &[u8]) -> Result<Option<CheckLaunches>, BadValue> {
    let choices = [("sampled", CheckLaunches::Sampled), ("all", CheckLaunches::All), ("none", CheckLaunches::None)];
    one_of(value, &choices, "sampled, all or none").map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launches_with(given: &[(&str, &str)]) -> CheckLaunches {
        let (mut first, mut later) = Default::default();
        for (name, value) in given {
            let flag = Flag::all().find(|flag| flag.name == *name).unwrap();
            flag.apply(&mut first, &mut later, value.as_bytes()).unwrap();
        }
        later.launches_to_check(&first)
    }

    #[test]
    fn a_variable_is_its_flag_in_capitals() {
        for flag in Flag::all() {
            assert_eq!(flag.variable, format!("CUTRACE_{}", flag.name.to_uppercase().replace('-', "_")));
        }
    }

    #[test]
    fn percentages_are_read_as_people_write_them() {
        for (text, wanted) in [("3", 0.03), (" 50 %\r", 0.5), ("0.5%", 0.005), ("0", 0.0), ("100", 1.0)] {
            assert_eq!(share(text.as_bytes()), Ok(wanted), "{text}");
        }
        for text in ["", "%", "-1", "101", "nan", "inf", "3,5", "three"] {
            assert!(share(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_said_about_launches_wins_over_what_is_implied() {
        assert_eq!(launches_with(&[]), CheckLaunches::Sampled);
        assert_eq!(launches_with(&[("guard", "1"), ("sampling", "0")]), CheckLaunches::All);
        assert_eq!(launches_with(&[("guard", "1"), ("check-launches", "none")]), CheckLaunches::None);
        assert_eq!(launches_with(&[("sampling", "0")]), CheckLaunches::None);
        assert_eq!(launches_with(&[("sampling", "0"), ("check-launches", "ALL")]), CheckLaunches::All);
    }
}
