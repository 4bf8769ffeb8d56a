//! A finding with symbols.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cutrace_format::extension::Extension;
use cutrace_format::finding::{self as recorded, Access, Bound, Detail, Detection, Kind, Outcome, Region};

use super::bad_jump::BadJump;
use super::sequels::Cause;
use super::unset::Unset;
use super::{Call, Rule, origin, process};
use crate::symbols::{Lead, Location, Symbolizer, access_size, demangle, user_site, written_call};
use crate::text::lossy;
use crate::trace::{RecordedFinding, Trace};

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
    /// See [`region_name`](Self::region_name) too.
    pub region: Region,
    /// The size that was asked for; for a buffer known only by its frame, the most that it can be.
    pub size: Option<u64>,
    /// A variable's name, demangled.
    pub name: Option<String>,
    /// Where the size came from.
    pub bound: Bound,
    pub allocated: Vec<Location>,
    pub freed: Vec<Location>,
    newer_region: Option<String>,
}

impl Object {
    fn new(recorded: &recorded::Object, trace: &Trace, symbolizer: &Symbolizer) -> Self {
        Self {
            region: recorded.region,
            size: Some(recorded.size).filter(|_| recorded.bound != Bound::Unknown),
            name: recorded.name.as_deref().map(demangle),
            bound: recorded.bound,
            allocated: symbolizer.stack(trace, recorded.allocated.iter().copied()),
            freed: symbolizer.stack(trace, recorded.freed.iter().copied()),
            newer_region: None,
        }
    }

    /// The region as reports name it. For one that [`Region`] lacks, such as `shared`, `region` is the nearest.
    pub fn region_name(&self) -> &str {
        self.newer_region.as_deref().unwrap_or(self.region.name())
    }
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
    /// The index in [`Report::processes`](super::Report::processes).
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
    /// See [`kind_name`](Self::kind_name) too.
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
    /// Where in the kernel it happened, innermost first, with inlined frames. Empty where that is not known.
    pub kernel_stack: Vec<Location>,
    /// The first GPU thread that was seen to stray.
    pub thread_index: Option<[u32; 3]>,
    /// That thread's block.
    pub block_index: Option<[u32; 3]>,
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
    /// The threads that had a part in it, if more than one is known to have.
    pub threads: Vec<super::Thread>,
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
    newer_kind: Option<String>,
    /// `cutrace check` brought it to light, while the process ran.
    pub(super) is_from_check: bool,
    /// What a core dump says that the hardware objected to.
    pub(super) device_exception: Option<String>,
    pub(super) unset: Option<Unset>,
    /// See [`origin`](Self::origin).
    origin: Vec<usize>,
    /// For a crash: the finding that led to it.
    pub(super) cause: Option<Cause>,
    pub(super) bad_jump: Option<BadJump>,
    /// What a bad call went to. Older suppressions have it as the site.
    pub(super) called: Option<Box<Location>>,
}

impl Finding {
    pub(super) fn new(found: RecordedFinding, trace: &Trace, process: usize, symbolizer: &Symbolizer) -> Self {
        let RecordedFinding { finding: recorded, count } = found;
        let resolve = |frames: &[_]| symbolizer.stack(trace, frames.iter().copied());
        let object = |object: &recorded::Object| Object::new(object, trace, symbolizer);
        let argument = |detail: &Detail| match detail {
            Detail::Argument { index, offset, object: block } => {
                Some(Argument { index: *index, offset: *offset, object: object(block) })
            }
            _ => None,
        };
        let bad_jump = BadJump::of(&recorded, trace, symbolizer);
        // What was called is no function, so its caller comes first.
        let skipped = usize::from(matches!(bad_jump, Some(BadJump::CallTo(_))));
        let (called, callers) = recorded.stack.split_at(skipped);
        let (called, stack) = (resolve(called).pop(), resolve(callers));
        let (pid, rank) = (trace.process().pid, trace.process().rank);
        let mut finding = Self {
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
            threads: Vec::new(),
            follows_damage: false,
            occurrences: vec![Occurrence { process, pid, host: lossy(&trace.process().host), rank, count }],
            suppressed_by: None,
            trace: trace.path().into(),
            recorded,
            newer_kind: None,
            is_from_check: false,
            kernel_stack: Vec::new(),
            thread_index: None,
            block_index: None,
            device_exception: None,
            unset: None,
            origin: Vec::new(),
            cause: None,
            bad_jump,
            called: called.map(Box::new),
        };
        for extension in trace.records().extensions_of(&finding.recorded) {
            finding.extend(extension, trace);
        }
        let frames = match &finding.recorded.object {
            Some(object) if !object.allocated.is_empty() => &object.allocated,
            _ => &finding.recorded.stack,
        };
        finding.origin = origin::find(&finding, frames, trace, symbolizer);
        finding
    }

    fn extend(&mut self, extension: &Extension, trace: &Trace) {
        match (extension, &mut self.object) {
            (Extension::Kind(name), _) => self.newer_kind = Some(name.clone()),
            (Extension::InKernel { lines, thread, block }, _) => self.place_in_kernel(lines, *thread, *block),
            (Extension::Instruction(code), _) => self.size = access_size(code, trace.architecture().word_bytes),
            (Extension::FoundByCheck, _) => self.is_from_check = true,
            (Extension::Unset { .. }, _) => self.unset = Unset::of(extension),
            (Extension::DeviceException(words), _) => self.device_exception = Some(words.clone()),
            (Extension::Region(name), Some(object)) => object.newer_region = Some(name.clone()),
            _ => {}
        }
    }

    /// The kind as reports name it. For one that [`Kind`] lacks, such as `uninitialised`, `kind` is the nearest.
    pub fn kind_name(&self) -> &str {
        self.newer_kind.as_deref().unwrap_or(self.kind.name())
    }

    /// The kind's name, if [`Kind`] has only a near one.
    pub(crate) fn newer_kind(&self) -> Option<&str> {
        self.newer_kind.as_deref()
    }

    /// The call, unless it only brought the damage to light.
    pub(crate) fn faulty_call(&self) -> Option<&str> {
        self.call.as_deref().filter(|_| !self.is_found_later())
    }

    /// Whether the block's allocation is all that says where the bug is.
    pub(crate) fn is_known_by_allocation(&self) -> bool {
        self.kind == Kind::Leak || self.is_found_later() || self.stack.is_empty() && self.kernel_site().is_none()
    }

    /// The stack that allocated the block, if there is a block.
    pub(crate) fn allocation(&self) -> &[Location] {
        match &self.object {
            Some(object) if !object.allocated.is_empty() => &object.allocated,
            _ if self.kind == Kind::Leak => &self.stack,
            _ => &[],
        }
    }

    /// The functions through which the block was allocated, from the innermost wrapper to its owner.
    pub(crate) fn origin(&self) -> impl DoubleEndedIterator<Item = &Location> {
        self.origin.iter().filter_map(|index| self.allocation().get(*index))
    }

    /// The [`site`](Self::site), or where that is an allocation wrapper, the line that has used it.
    pub(crate) fn culprit(&self) -> Option<&Location> {
        let owner = self.origin().next_back().filter(|_| self.is_known_by_allocation());
        owner.or_else(|| self.site())
    }

    /// Whether damage came to light after the fact, so that the stack, if there is one, is an innocent call's.
    pub fn is_found_later(&self) -> bool {
        use Detection::{AtCrash, AtExit, AtFree, AtReuse};
        self.kind != Kind::Leak && matches!(self.recorded.detection, AtFree | AtReuse | AtExit | AtCrash)
    }

    /// What the innermost frames of the finding's own stack did.
    pub(crate) fn lead(&self) -> Lead {
        match self.recorded.detection {
            Detection::Signal | Detection::GuardPage => Lead::Instruction,
            Detection::Call => Lead::FaultyCall,
            _ => Lead::Request,
        }
    }

    /// Whether a load was not seen itself, but a crash on the value that it got.
    pub(crate) fn is_known_from_crash(&self) -> bool {
        self.kind == Kind::UseAfterFree && self.recorded.detection == Detection::Signal
    }

    /// Whether a free took effect while the finding's call was still queued on a stream.
    pub(crate) fn is_overtaken_call(&self) -> bool {
        self.recorded.detection == Detection::Device && self.kind == Kind::UseAfterFree && self.call.is_some()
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

    /// The line to look at first: the innermost one that the user wrote, in the kernel if that is known, and else in
    /// [`main_stack`](Self::main_stack).
    pub fn site(&self) -> Option<&Location> {
        self.kernel_site().or_else(|| user_site(self.main_stack()))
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

    /// Adds a repeat, which comes from one process.
    pub(super) fn absorb(&mut self, repeat: Self, occurrence_index: usize) {
        self.count = self.count.saturating_add(repeat.count);
        if let (Some((blocks, bytes)), Some(more)) = (&mut self.leaked, repeat.leaked) {
            (*blocks, *bytes) = (blocks.saturating_add(more.0), bytes.saturating_add(more.1));
        }
        match self.occurrences.get_mut(occurrence_index) {
            Some(known) => known.count = known.count.saturating_add(repeat.count),
            None => self.occurrences.extend(repeat.occurrences),
        }
    }
}
