//! Records findings. A repeat only raises a count, and no stream of new ones grows without bound.
//!
//! A new finding goes into the trace and to `cutrace run`'s socket. Where neither will be read, a line goes to stderr.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use cutrace_format::chunk::ChunkKind;
use cutrace_format::extension::{self, Extension};
use cutrace_format::finding::{Detail, Finding, Kind, Outcome};
use cutrace_format::record::{COUNT_OFFSET, Record};

use super::keys::Keys;
use super::{alarm, guard_sites, message, repeats};
use crate::env::locals;
use crate::sys::lock::{Guard, Lock};
use crate::sys::{spare_stack, stderr};
use crate::thread::context::Context;
use crate::thread::log::define_lines;
use crate::thread::registry;
use crate::trace::{self, clock, records};

/// Findings are told apart by their whole stacks until there are this many, and then by their sites.
const MOST_BY_STACK: u64 = 2048;
/// Later ones are only counted, but for the first of a kind and those that end the process.
const MOST_DESCRIBED: u64 = 4096;
const MOST_EXCEPTIONS: u32 = 256;
/// Past this many, each occurrence of a new finding counts as another one.
const MOST_KNOWN: usize = 16384;
/// While the trace has them too, `cutrace run` is sent only this many.
const MOST_COPIES: u64 = 64;
const MOST_MESSAGES: usize = 50;

/// A finding's count in the trace, if it is there.
type Total = Option<&'static AtomicU64>;

struct FindingTotals {
    totals: BTreeMap<u64, Total>,
    /// All so far, also those that `totals` has no room for.
    findings: u64,
    /// A bit for each kind that has been described.
    kinds: u32,
    exceptions: u32,
    /// The sites that stderr has heard of.
    announced: BTreeSet<u64>,
}

const NONE_KNOWN: FindingTotals =
    FindingTotals { totals: BTreeMap::new(), findings: 0, kinds: 0, exceptions: 0, announced: BTreeSet::new() };
static KNOWN: Lock<FindingTotals> = Lock::new(NONE_KNOWN);

/// In a forked child, whose findings are its own.
pub fn forget() {
    // SAFETY: the child has one thread, so the holder of any guard is gone.
    unsafe { KNOWN.reset(NONE_KNOWN) };
    repeats::forget();
}

/// Grows with each finding, and with each repeat of one that is in the trace.
pub fn occurrences() -> u64 {
    let Some(known) = KNOWN.lock() else { return 0 };
    known.findings + known.totals.values().flatten().map(|total| total.load(Relaxed)).sum::<u64>()
}

fn is_fatal(finding: &Finding) -> bool {
    matches!(finding.outcome, Outcome::Fatal | Outcome::Aborted | Outcome::FortifyAborted)
        || matches!(finding.kind, Kind::Crash | Kind::StackExhaustion | Kind::DeviceFault)
}

impl FindingTotals {
    /// Counts a new finding, and returns whether it is to be described.
    fn admit(&mut self, finding: &Finding) -> bool {
        let kind = 1 << finding.kind as u32;
        let is_notable = is_fatal(finding) || self.kinds & kind == 0;
        self.findings += 1;
        self.kinds |= kind;
        if self.findings <= MOST_DESCRIBED {
            return true;
        }
        self.exceptions = self.exceptions.saturating_add(is_notable.into());
        is_notable && self.exceptions <= MOST_EXCEPTIONS
    }

    fn insert(&mut self, keys: Keys, total: Total) {
        if self.totals.len() < MOST_KNOWN {
            self.totals.insert(if self.findings <= MOST_BY_STACK { keys.by_stack } else { keys.by_site }, total);
        }
    }

    /// Which of the messages on stderr is about this site, from 1. `None` if it has had one, or none are left.
    fn announce(&mut self, keys: Keys) -> Option<usize> {
        let is_new = self.announced.len() <= MOST_MESSAGES && self.announced.insert(keys.by_site);
        is_new.then_some(self.announced.len())
    }
}

/// Records `count` occurrences of a finding. The faulty call's own events must be logged after this.
pub fn report(context: &mut Context, finding: Finding, count: u64) {
    find_or_record(context, finding, &[], count);
}

/// The same, with what [`Finding`] has no field for. [`Keys`] says which extensions tell findings apart.
pub fn report_extended(context: &mut Context, finding: Finding, extensions: &[Extension], count: u64) {
    find_or_record(context, finding, extensions, count);
}

/// Records one occurrence of a faulty call. Calls with the same `key` must be the same finding, and as a rule
/// only the first is described.
#[inline]
pub fn report_call(context: &mut Context, key: u64, describe: impl FnOnce() -> Finding) {
    if repeats::count(key) {
        super::trap::note_finding();
        order_among_threads(context);
    } else {
        repeats::remember(key, find_or_record(context, describe(), &[], 1));
    }
}

/// A replay cannot work out where a faulty call belongs among other threads' events, so an epoch has to say.
pub fn order_among_threads(context: &mut Context) {
    if registry::count() > 1 {
        context.events.fence();
    }
}

#[inline(never)]
fn find_or_record(context: &mut Context, finding: Finding, extensions: &[Extension], count: u64) -> Total {
    super::trap::note_finding();
    context.events.fence();
    let keys = Keys::of(&finding, extensions);
    let mut known = KNOWN.lock();
    if let Some(known) = &mut known {
        if let Some(&total) = known.totals.get(&keys.by_stack).or(known.totals.get(&keys.by_site)) {
            return total.inspect(|total| _ = total.fetch_add(count, Relaxed));
        }
        if !known.admit(&finding) {
            count_in_trace(false);
            known.insert(keys, None);
            return None;
        }
    }
    let (mut new, mut total) = (Some((Box::new(finding), known)), None);
    spare_stack::run(&mut || {
        if let Some((mut finding, known)) = new.take() {
            complete(&mut finding, context);
            total = record(finding, extensions, count, known, keys);
        }
    });
    total
}

fn count_in_trace(is_recorded: bool) {
    if let Some(control) = trace::current().map(|file| file.control()) {
        control.findings_unrecorded.fetch_add((!is_recorded).into(), Relaxed);
        control.findings.fetch_add(1, Release);
    }
}

/// Fills in what the finding's maker has left open.
fn complete(finding: &mut Finding, context: &Context) {
    finding.micros = clock::micros();
    if finding.thread == 0 {
        finding.thread = locals::thread_id().get();
    }
    if finding.position.event == 0 {
        finding.position = context.events.position();
    }
    let has_fingerprint = finding.details.iter().any(|detail| matches!(detail, Detail::Fingerprint(_)));
    if let Some(object) = finding.object.as_ref().filter(|object| !object.allocated.is_empty() && !has_fingerprint) {
        finding.details.push(Detail::Fingerprint(guard_sites::fingerprint_of(&object.allocated)));
    }
}

/// `known` is `None` in a signal handler that has interrupted its own thread's finding.
#[inline(never)]
fn record(
    finding: Box<Finding>,
    extensions: &[Extension],
    count: u64,
    known: Option<Guard<FindingTotals>>,
    keys: Keys,
) -> Total {
    let (sentence, code, is_fatal) = (message::describe(&finding), alarm::code_of(&finding), is_fatal(&finding));
    define_lines(alarm::frames_of(&finding), ChunkKind::Essentials);
    let mut framed = extension::extended(&Record::Finding(finding), extensions);
    framed[COUNT_OFFSET..][..8].copy_from_slice(&count.to_le_bytes());
    let total = records::append_framed(ChunkKind::Essentials, &framed);
    count_in_trace(total.is_some());
    let (findings, message_number) = known.map_or((1, None), |mut known| {
        known.insert(keys, total);
        (known.findings, known.announce(keys))
    });

    let is_collected =
        total.is_some() && trace::current().is_some_and(|file| file.is_collected() && file.is_in_place());
    let is_worth_sending = !is_collected || is_fatal || findings <= MOST_COPIES;
    let is_sent = is_worth_sending && alarm::raise(&[&code, &framed], findings, !is_collected);
    match message_number {
        _ if is_collected || is_sent => {}
        Some(..=MOST_MESSAGES) => stderr::print(&message::announce(&sentence, total.is_some())),
        _ if is_fatal => stderr::print(&message::announce(&sentence, total.is_some())),
        Some(_) if total.is_some() => stderr::print("cutrace: there are more findings; they are in the trace only\n"),
        Some(_) => stderr::print("cutrace: there are more findings, and no trace with room for them\n"),
        None => {}
    }
    total
}
