//! A finding with symbols, and the rule for when two are one bug.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cutrace_format::finding::{self as recorded, Access, Bound, Detail, Detection, Kind, Outcome, Region};

use super::{Call, Rule, process};
use crate::symbols::{Location, Symbolizer, demangle, user_index, user_site, written_call};
use crate::text::{file_name, lossy};
use crate::trace::{RecordedFinding, Trace};

/// Programs allocate through wrappers, so it takes this many frames to tell one leak from another.
const LEAK_FRAMES: usize = 6;

/// The first of a recorded finding's details that matches a pattern.
macro_rules! detail {
    ($recorded:expr, $pattern:pat => $value:expr) => {
        $recorded.details.iter().find_map(|detail| match detail {
            $pattern => Some($value),
            _ => None,
        })
    };
}
pub(super) use detail;

/// The block or variable that a finding is about.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    pub region: Region,
    /// The size that was asked for; for a buffer known only by its frame, the most that it can be.
    pub size: Option<u64>,
    /// A variable's name, demangled.
    pub name: Option<String>,
    /// Where the size came from.
    pub bound: Bound,
    pub allocated: Vec<Location>,
    pub freed: Vec<Location>,
}

/// A block that an argument of a faulting launch pointed into.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument {
    /// Which argument, from 0.
    pub index: u32,
    /// How far into the block it pointed.
    pub offset: i64,
    pub object: Object,
}

/// How often one process had a finding.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occurrence {
    /// The place in [`Report::processes`](super::Report::processes).
    pub process: usize,
    pub pid: u32,
    pub host: String,
    pub rank: Option<u32>,
    pub count: u64,
}

/// One bug. The details are those of its first occurrence.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    pub kind: Kind,
    pub access: Option<Access>,
    /// As the programmer wrote it.
    pub call: Option<String>,
    /// The bytes that the call touches, with a string's terminator.
    pub size: Option<u64>,
    /// The start of the access from the object's first byte, or the lowest damaged byte.
    pub offset: Option<i64>,
    /// The start of the offending string.
    pub source: Option<String>,
    /// How often it happened, in all processes.
    pub count: u64,
    pub pid: u32,
    pub thread: u32,
    /// Innermost first, with inlined frames. For a kernel, the launch.
    pub stack: Vec<Location>,
    pub object: Option<Object>,
    /// Demangled.
    pub kernel: Option<String>,
    /// `SIGFPE` and so on.
    pub signal: Option<String>,
    /// The frames of a runaway recursion, innermost first.
    pub cycle: Vec<Location>,
    /// For a leak: the lost blocks and their bytes, in all processes.
    pub leaked: Option<(u64, u64)>,
    /// For a device fault: the blocks in the launch's arguments.
    pub arguments: Vec<Argument>,
    /// For a crash: what the thread did before, oldest first.
    pub last_calls: Vec<Call>,
    /// Whether an earlier finding had damaged this process's memory.
    pub follows_damage: bool,
    /// The processes that had it, the first one first.
    pub occurrences: Vec<Occurrence>,
    /// The first rule that matched it.
    pub suppressed_by: Option<Rule>,
    /// The first process's file.
    pub trace: PathBuf,
    /// As it is in that file, with all its details.
    pub recorded: recorded::Finding,
}

impl Finding {
    pub(super) fn new(found: RecordedFinding, trace: &Trace, process: usize, symbolizer: &Symbolizer) -> Self {
        let RecordedFinding { finding: recorded, count } = found;
        let resolve = |frames: &Vec<_>| symbolizer.stack(trace, frames.iter().copied());
        let object = |object: &recorded::Object| Object {
            region: object.region,
            size: (object.bound != Bound::Unknown).then_some(object.size),
            name: object.name.as_deref().map(demangle),
            bound: object.bound,
            allocated: resolve(&object.allocated),
            freed: resolve(&object.freed),
        };
        let argument = |detail: &Detail| match detail {
            Detail::Argument { index, offset, object: block } => {
                Some(Argument { index: *index, offset: *offset, object: object(block) })
            }
            _ => None,
        };
        let stack = resolve(&recorded.stack);
        let (pid, rank) = (trace.process().pid, trace.process().rank);
        Self {
            kind: recorded.kind,
            access: recorded.access,
            call: recorded.call.as_ref().map(|call| written_call(call, &stack)),
            size: recorded.size,
            offset: recorded.offset(),
            source: detail!(recorded, Detail::Text(text) => lossy(text)),
            count,
            pid,
            thread: recorded.thread,
            stack,
            object: recorded.object.as_ref().map(object),
            kernel: detail!(recorded, Detail::Launch(launch) => demangle(&launch.kernel))
                .filter(|name| !name.is_empty()),
            signal: detail!(recorded, Detail::Signal(signal) => process::signal(signal.number)),
            cycle: detail!(recorded, Detail::Recursion(recursion) => resolve(&recursion.cycle)).unwrap_or_default(),
            leaked: detail!(recorded, Detail::Leaked { blocks, bytes, .. } => (*blocks, *bytes)),
            arguments: recorded.details.iter().filter_map(argument).collect(),
            last_calls: Vec::new(),
            follows_damage: false,
            occurrences: vec![Occurrence { process, pid, host: lossy(&trace.process().host), rank, count }],
            suppressed_by: None,
            trace: trace.path().into(),
            recorded,
        }
    }

    /// Whether damage came to light after the fact, so that the stack, if there is one, is an innocent call's.
    pub fn is_found_later(&self) -> bool {
        use Detection::{AtCrash, AtExit, AtFree, AtReuse};
        self.kind != Kind::Leak && matches!(self.recorded.detection, AtFree | AtReuse | AtExit | AtCrash)
    }

    /// Whether bytes were written that the program does not own.
    pub fn damaged_memory(&self) -> bool {
        let strays = matches!(self.kind, Kind::Overflow | Kind::Underflow | Kind::UseAfterFree);
        let landed = self.recorded.outcome == Outcome::Ran && self.recorded.detection != Detection::GuardPage;
        strays && (self.is_found_later() || landed && self.access == Some(Access::Write))
    }

    /// The stack that says most about where the bug is: the finding's own, or else its block's allocation.
    pub fn main_stack(&self) -> &[Location] {
        let allocated = self.object.as_ref().map(|object| &object.allocated).filter(|stack| !stack.is_empty());
        allocated.filter(|_| self.is_found_later() || self.stack.is_empty()).unwrap_or(&self.stack)
    }

    /// The line to look at first: the innermost frame of [`main_stack`](Self::main_stack) that the user wrote.
    pub fn site(&self) -> Option<&Location> {
        user_site(self.main_stack())
    }

    /// The names of the functions in [`cycle`](Self::cycle), each once.
    pub fn cycle_names(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        self.cycle.iter().map(Location::label).filter(|name| seen.insert(name.clone())).collect()
    }

    /// The ranks that had it, in order.
    pub fn ranks(&self) -> Vec<u32> {
        self.occurrences.iter().filter_map(|each| each.rank).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Equal for findings that are one bug, in any process and any run of the same source.
    pub fn identity(&self) -> String {
        let places = |stack: &[Location], frames| {
            let place = |location: &Location| match (&location.file, location.line) {
                (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
                _ => location.module.as_ref().map_or("generated code".into(), |_| location.module_offset()),
            };
            let own = stack.iter().skip(user_index(stack).unwrap_or(0)).take(frames);
            own.map(|location| format!("{} {}", location.function.as_deref().unwrap_or("?"), place(location))).collect()
        };
        let site: Vec<String> = match self.kind {
            Kind::Leak => places(self.main_stack(), LEAK_FRAMES),
            // Where in the cycle the stack ran out is chance.
            _ if !self.cycle.is_empty() => BTreeSet::from_iter(self.cycle_names()).into_iter().collect(),
            _ => places(self.main_stack(), 1),
        };
        let object = self.object.as_ref();
        let parts = [
            Some(self.kind.name()),
            self.access.map(Access::name),
            self.call.as_deref().filter(|_| !self.is_found_later()),
            self.kernel.as_deref(),
            self.signal.as_deref(),
            object.map(|object| object.region.name()),
            object.and_then(|object| object.name.as_deref()),
        ];
        let allocation = object.map_or_else(Vec::new, |object| places(&object.allocated, 1));
        format!("{}|{}|{}", parts.map(Option::unwrap_or_default).join("|"), site.join("<"), allocation.concat())
    }

    pub(super) fn absorb(&mut self, repeat: Self) {
        self.count = self.count.saturating_add(repeat.count);
        if let (Some((blocks, bytes)), Some(more)) = (&mut self.leaked, repeat.leaked) {
            (*blocks, *bytes) = (blocks.saturating_add(more.0), bytes.saturating_add(more.1));
        }
        for occurrence in repeat.occurrences {
            match self.occurrences.iter_mut().rev().find(|known| known.process == occurrence.process) {
                Some(known) => known.count = known.count.saturating_add(occurrence.count),
                None => self.occurrences.push(occurrence),
            }
        }
    }
}
