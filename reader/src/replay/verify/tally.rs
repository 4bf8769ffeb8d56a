//! Faults as the events show them and as they were recorded, counted for comparison.

use cutrace_format::finding::{Access, Detection, Finding, Kind};

use crate::replay::judge::Fault;
use crate::text::{counted, grouped};

/// What went wrong in a call, as far as both sides are sure to name it alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Access(Access),
    Overlap,
    Release,
}

impl Class {
    pub fn of(kind: Kind, access: Option<Access>) -> Option<Self> {
        match kind {
            Kind::Overflow | Kind::Underflow | Kind::UseAfterFree => access.map(Self::Access),
            Kind::Overlap => Some(Self::Overlap),
            Kind::DoubleFree | Kind::InvalidFree | Kind::MismatchedFree => Some(Self::Release),
            _ => None,
        }
    }

    pub fn of_finding(finding: &Finding) -> Option<Self> {
        Self::of(finding.kind, finding.access).filter(|_| finding.detection == Detection::Call)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Access(Access::Read) => "bad read",
            Self::Access(Access::Write) => "bad write",
            Self::Overlap => "overlap",
            Self::Release => "bad free",
        }
    }
}

/// The faults of one class in one function.
#[derive(Default)]
pub(super) struct Tally {
    /// Derived from events: those that must have been recorded, and all that may have been.
    pub certain: u64,
    pub possible: u64,
    /// Recorded: those whose first occurrence was derived too, and all.
    pub confirmed: u64,
    pub recorded: u64,
    /// The first certain fault that is no finding's first occurrence, and its event's number.
    pub example: Option<(u64, Fault)>,
}

impl Tally {
    /// How the counts disagree, if they do. Only with `all_recorded` must each certain fault have a finding.
    pub fn disagreement(&self, call: &str, class: Class, all_recorded: bool) -> Option<String> {
        let (derived, recorded) = if self.certain > self.recorded && all_recorded {
            (self.certain, self.recorded)
        } else if self.confirmed > self.possible {
            (self.possible, self.confirmed)
        } else {
            return None;
        };
        let example = self.example.map_or(String::new(), |(number, Fault { kind, address, .. })| {
            format!("; see event {number}, {} at {address:#x}", kind.name())
        });
        let (derived, recorded) = (counted(derived, class.name()), grouped(recorded));
        Some(format!("the events show {derived} in {call}, the findings {recorded}{example}"))
    }
}
