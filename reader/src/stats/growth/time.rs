//! A moment in a process's life, as a user names it.

use std::str::FromStr;

use cutrace_format::event::{Entry, Note};

use crate::trace::{Step, Trace};

const UNITS: [(&str, f64); 8] =
    [("us", 1.0), ("µs", 1.0), ("ms", 1e3), ("s", 1e6), ("min", 6e7), ("m", 6e7), ("h", 3.6e9), ("", 1e6)];

/// Such as `90`, `1.5h`, `-5m` or `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Time {
    /// Microseconds after the process image's start.
    SinceStart(u64),
    /// Microseconds before its latest event.
    BeforeEnd(u64),
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let micros = |time: &str| {
            let (number, scale) =
                UNITS.into_iter().find_map(|(unit, scale)| Some((time.strip_suffix(unit)?, scale)))?;
            let number: f64 = number.trim().parse().ok()?;
            (number >= 0.0 && number.is_finite()).then(|| (number * scale).round() as u64)
        };
        let time = match (text, text.strip_prefix('-')) {
            ("start", _) => Some(Self::SinceStart(0)),
            ("end" | "now", _) => Some(Self::BeforeEnd(0)),
            (_, Some(before)) => micros(before).map(Self::BeforeEnd),
            (_, None) => micros(text).map(Self::SinceStart),
        };
        time.ok_or("expected a time since the process's start, such as 90, 20ms or 1.5h; one before its end, such as -5m; or end")
    }
}

impl Time {
    /// Whether this comes after `other` in every process.
    pub fn is_surely_after(self, other: Self) -> bool {
        match (self, other) {
            (Self::SinceStart(one), Self::SinceStart(other)) => one > other,
            (Self::BeforeEnd(one), Self::BeforeEnd(other)) => one < other,
            _ => false,
        }
    }

    /// Microseconds since the start. The end itself is later than anything.
    pub(super) fn micros_in(self, trace: &Trace) -> u64 {
        match self {
            Self::SinceStart(micros) => micros.min(u64::MAX - 1),
            Self::BeforeEnd(0) => u64::MAX - 1,
            Self::BeforeEnd(micros) => latest_event(trace).saturating_sub(micros),
        }
    }
}

fn latest_event(trace: &Trace) -> u64 {
    let last_chunks = trace.streams().iter().flat_map(|stream| {
        trace.cursor_near(stream, stream.events().saturating_add(stream.events_lost()).saturating_sub(1))
    });
    let times = last_chunks.filter_map(|step| match step {
        Step::Entry(Entry::Note(Note::Tick(tick))) => Some(tick.micros),
        _ => None,
    });
    times.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_units_and_may_count_from_the_end() {
        let parse = |text: &str| text.parse::<Time>().ok();
        assert_eq!(["1.5", "20ms", "2m"].map(parse), [1_500_000, 20_000, 120_000_000].map(Time::SinceStart).map(Some));
        assert_eq!(["end", "-1h"].map(parse), [0, 3_600_000_000].map(Time::BeforeEnd).map(Some));
        assert_eq!(["", "soon", "--1", "nan", "inf", "12:30"].map(parse), [None; 6]);
    }
}
