//! Records findings. A repeat only raises a count, and no stream of new ones grows without bound.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use cutrace_format::finding::{Detail, Finding, Region};
use cutrace_format::record::{Frame, Record};

use super::{alarm, guard_sites, message};
use crate::env::locals;
use crate::sys::lock::{Guard, Lock};
use crate::sys::table::mix;
use crate::sys::{spare_stack, stderr};
use crate::thread::context::Context;
use crate::trace::{self, clock, records};

/// Findings are told apart by their whole stacks until there are this many, and then by their sites.
const MOST_BY_STACK: usize = 2048;
const MOST_FINDINGS: usize = 4096;
const MOST_MESSAGES: usize = 50;
/// The frames that say where a call is. A library's wrapper, such as a string class, may take the first.
const SITE_FRAMES: usize = 2;

struct Recorded {
    /// A finding's count in the trace, if it found room there.
    counts: BTreeMap<u64, Option<&'static AtomicU64>>,
    announced: BTreeSet<u64>,
}

const NONE_RECORDED: Recorded = Recorded { counts: BTreeMap::new(), announced: BTreeSet::new() };
static RECORDED: Lock<Recorded> = Lock::new(NONE_RECORDED);

/// In a forked child, whose findings are its own.
pub fn forget() {
    // SAFETY: the child has one thread.
    unsafe { RECORDED.reset(NONE_RECORDED) };
}

/// Tells findings apart by what they are, and by `depth` frames of their stacks.
fn key(finding: &Finding, depth: usize) -> u64 {
    let text = |hash, bytes: &[u8]| bytes.iter().fold(hash, |hash, byte| mix(hash, u64::from(*byte)));
    let frames = |hash, frames: &[Frame]| {
        frames.iter().take(depth).fold(hash, |hash, frame| mix(hash, u64::from(frame.module) << 48 ^ frame.address))
    };
    let what = (finding.kind as u64) << 16 | finding.access.map_or(0, |access| 1 + access as u64) << 8;
    let mut hash = frames(text(what, finding.call.as_deref().unwrap_or_default().as_bytes()), &finding.stack);
    if let Some(object) = &finding.object {
        hash = text(
            frames(mix(hash, object.region as u64), &object.allocated),
            object.name.as_deref().unwrap_or_default(),
        );
    }
    finding
        .details
        .iter()
        .fold(hash, |hash, detail| if let Detail::Launch(launch) = detail { text(hash, &launch.kernel) } else { hash })
}

/// CUDA's runtime puts several frames of its own under every call.
fn site_depth(finding: &Finding) -> usize {
    let is_cuda_call = finding.call.as_ref().is_some_and(|call| call.starts_with("cu"));
    let is_cuda_block = finding.object.as_ref().is_some_and(|object| object.region >= Region::Device);
    if is_cuda_call || is_cuda_block { 4 * SITE_FRAMES } else { SITE_FRAMES }
}

/// Records `count` occurrences of a finding. The faulty call's own events must be logged after this.
#[inline(never)]
pub fn report(context: &mut Context, finding: Finding, count: u64) {
    context.events.fence();
    let (by_stack, by_site) = (key(&finding, usize::MAX), key(&finding, site_depth(&finding)));
    let recorded = RECORDED.lock();

    if let Some(known) =
        recorded.as_ref().and_then(|recorded| recorded.counts.get(&by_stack).or(recorded.counts.get(&!by_site)))
    {
        known.inspect(|total| _ = total.fetch_add(count, Relaxed));
        return;
    }

    let mut new = Some((Box::new(finding), recorded));
    spare_stack::run(&mut || {
        if let Some((finding, recorded)) = new.take() {
            record(context, finding, count, recorded, [by_stack, by_site]);
        }
    });
}

#[inline(never)]
fn record(
    context: &Context,
    mut finding: Box<Finding>,
    count: u64,
    mut recorded: Option<Guard<Recorded>>,
    [by_stack, by_site]: [u64; 2],
) {
    finding.micros = clock::micros();
    if finding.thread == 0 {
        finding.thread = locals::thread_id().get();
    }
    if finding.position.event == 0 {
        finding.position = context.events.position();
    }
    let allocated = finding.object.as_ref().map(|object| &object.allocated[..]).filter(|frames| !frames.is_empty());
    let has_fingerprint = finding.details.iter().any(|detail| matches!(detail, Detail::Fingerprint(_)));
    let fingerprint = allocated.filter(|_| !has_fingerprint).map(guard_sites::fingerprint_of);
    finding.details.extend(fingerprint.map(Detail::Fingerprint));

    let known = recorded.as_ref().map_or(0, |recorded| recorded.counts.len());
    let (sentence, record) = (message::describe(&finding), Record::Finding(finding));
    let total = (known < MOST_FINDINGS).then(|| records::append_counted(&record, &[])).flatten();
    total.inspect(|total| total.store(count, Relaxed));
    if let Some(control) = trace::current().map(|file| file.ring().control) {
        control.findings_unrecorded.fetch_add(total.is_none().into(), Relaxed);
        control.findings.fetch_add(1, Release);
    }
    let mut announced = 0;
    if let Some(recorded) = recorded.as_mut().filter(|_| known < MOST_FINDINGS) {
        recorded.counts.insert(if known < MOST_BY_STACK { by_stack } else { !by_site }, total);
        if recorded.announced.len() <= MOST_MESSAGES && recorded.announced.insert(by_site) {
            announced = recorded.announced.len();
        }
    }
    drop(recorded);
    let is_left_to_collector = total.is_some() && trace::current().is_some_and(|file| file.is_collected());
    match announced {
        _ if is_left_to_collector => {}
        0 => {}
        1..=MOST_MESSAGES => stderr::print(&message::announce(&sentence, total.is_some())),
        _ => stderr::print("cutrace: there are more findings; they are in the trace only\n"),
    }
    if announced > 0 && trace::current().is_none() {
        alarm::raise(&message::with_process(&sentence));
    }
}
