//! Findings of one process that belong together: one line's accesses to a block, and a crash with the load before it.

use std::collections::HashMap;

use cutrace_format::finding::{Access, Detection, Kind, Outcome};
use cutrace_format::record::Frame;

use super::Finding;
use super::headline::{describe, headline};
use super::identity::position;

/// The finding that a crash comes after.
#[derive(Debug, Clone)]
pub(super) struct Cause {
    pub headline: String,
    /// The crash was on a value from that finding's block. Otherwise it only came next on the same thread.
    pub is_proven: bool,
}

fn is_stray(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::Overflow | Kind::Underflow | Kind::UseAfterFree)
}

fn block_start(finding: &Finding) -> Option<u64> {
    Some(finding.recorded.object.as_ref()?.start)
}

/// The line, the kind and the block's allocation.
fn line_and_block(finding: &Finding) -> Option<(String, Kind, Vec<Frame>)> {
    let object = finding.recorded.object.as_ref().filter(|_| is_stray(finding) && !finding.is_found_later())?;
    Some((position(finding.site()?), finding.kind, object.allocated.clone()))
}

/// A call says more than an instruction inside it, and `a[i] += 1` is a store although it loads first.
fn weight(finding: &Finding) -> u8 {
    match (finding.recorded.detection, finding.access) {
        (Detection::GuardPage, Some(Access::Read)) => 0,
        (Detection::GuardPage, _) => 1,
        _ => 2,
    }
}

/// Takes one process's findings, in the order in which they happened.
pub(super) fn link(findings: Vec<Finding>) -> Vec<Finding> {
    let mut weightiest = HashMap::new();
    for finding in &findings {
        if let Some(key) = line_and_block(finding) {
            let most = weightiest.entry(key).or_insert(0);
            *most = weight(finding).max(*most);
        }
    }
    let mut linked: Vec<Finding> = Vec::new();
    for mut finding in findings {
        let is_outweighed = line_and_block(&finding).is_some_and(|key| weightiest[&key] > weight(&finding));
        if is_outweighed || finding.is_known_from_crash() && use_after_free(&linked, &finding).is_some() {
            continue;
        }
        if finding.kind == Kind::Crash {
            finding.cause = cause_of(&finding, &linked);
            // The cause has shown the block.
            finding.object.take_if(|_| finding.cause.as_ref().is_some_and(|cause| cause.is_proven));
        }
        linked.push(finding);
    }
    linked
}

/// The latest use of the freed block that `later` is about. A repeat on another block of its stack only counts.
fn use_after_free<'a>(earlier: &'a [Finding], later: &Finding) -> Option<&'a Finding> {
    let object = later.recorded.object.as_ref().filter(|object| !object.freed.is_empty())?;
    let has_same_stacks = |finding: &Finding| {
        let other = finding.recorded.object.as_ref();
        other.is_some_and(|other| (&other.allocated, &other.freed) == (&object.allocated, &object.freed))
    };
    let mut uses = earlier.iter().rev().filter(|finding| finding.kind == Kind::UseAfterFree);
    uses.find(|finding| block_start(finding) == Some(object.start) || finding.count > 1 && has_same_stacks(finding))
}

fn cause_of(crash: &Finding, earlier: &[Finding]) -> Option<Cause> {
    let is_load = |finding: &&Finding| {
        is_stray(finding)
            && (finding.access, finding.recorded.outcome) == (Some(Access::Read), Outcome::Ran)
            && finding.thread == crash.thread
    };
    let proven = use_after_free(earlier, crash);
    let cause = proven.or_else(|| earlier.iter().rev().find(is_load))?;
    Some(Cause { headline: headline(cause), is_proven: proven.is_some() })
}

/// What is known of where a crash's bad value came from.
pub(super) fn note(crash: &Finding) -> Option<String> {
    Some(match (&crash.cause, &crash.object) {
        (Some(Cause { headline, is_proven: true }), _) => {
            format!("the bad pointer came out of a freed block, so this is no second bug; it follows from: {headline}")
        }
        (_, Some(object)) if crash.kind == Kind::Crash && object.freed.is_empty() => format!(
            "the bad pointer is cutrace's fill from {}: it was read from a part that was never set, from just outside, \
             or from a freed block that was there before",
            describe(object, false)
        ),
        (Some(Cause { headline, .. }), _) => {
            format!("this may follow from an earlier finding, so fix that first: {headline}")
        }
        _ => return None,
    })
}
