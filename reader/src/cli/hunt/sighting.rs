//! A finding of one run, and how another run's is known to be the same.

#![forbid(unsafe_code)]

use cutrace_format::extension::Extension;
use cutrace_format::finding::{Access, Detail, Detection, Finding, Kind};
use cutrace_reader::trace::Trace;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature {
    pub kind: Kind,
    pub access: Option<Access>,
    /// The block's allocation site.
    pub site: Option<u64>,
    /// The module and the address of the faulty code, where it is known and the same in every run.
    pub code: Option<(Vec<u8>, u64)>,
    /// Only the damage was seen, and not the store.
    pub lacks_line: bool,
    pub hit_guard: bool,
}

impl Signature {
    pub fn of(finding: &Finding, trace: &Trace) -> Self {
        let is_in_kernel = |extension: &Extension| matches!(extension, Extension::InKernel { .. });
        let is_stray = matches!(finding.kind, Kind::Overflow | Kind::Underflow | Kind::UseAfterFree);
        let lacks_line = is_stray
            && match finding.detection {
                Detection::Call | Detection::GuardPage | Detection::Signal => false,
                Detection::Device => {
                    finding.call.is_none() && !trace.records().extensions_of(finding).iter().any(is_in_kernel)
                }
                Detection::AtFree | Detection::AtReuse | Detection::AtExit | Detection::AtCrash => true,
            };
        // Where a stack runs out is chance.
        let frame = finding.stack.first().filter(|_| !lacks_line && finding.kind != Kind::StackExhaustion);
        let module = frame.filter(|frame| frame.module != 0).and_then(|frame| trace.module(frame.module));
        let site = finding.details.iter().find_map(|detail| match detail {
            Detail::Fingerprint(site) => Some(*site),
            _ => None,
        });
        Self {
            kind: finding.kind,
            access: finding.access,
            site,
            code: module.zip(frame).map(|(module, frame)| (module.path.clone(), frame.address)),
            lacks_line,
            hit_guard: finding.detection == Detection::GuardPage,
        }
    }

    /// Whether both are the same kind of access to the same blocks, however each came to light.
    pub fn is_like(&self, other: &Self) -> bool {
        self == other
            || self.site.is_some() && (self.site, self.kind, self.access) == (other.site, other.kind, other.access)
    }
}

pub struct Sighting {
    pub signature: Signature,
    pub finding: Finding,
    /// The index among the run's traces.
    pub trace: usize,
}
