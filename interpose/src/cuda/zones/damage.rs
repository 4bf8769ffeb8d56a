//! Turns changed zones into findings, one for each bug.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Access, Detail, Detection, Finding, Kind, Outcome};
use cutrace_format::options::OnError;

use super::blame;
use super::context::ContextState;
use super::protocol::{Damage, Phase, Zone};
use crate::cuda::dump::blame::came_after_fault;
use crate::cuda::host::{fingerprint, frames, options, report};
use crate::cuda::memory::block::{Backing, Block};
use crate::cuda::memory::table::BlockTable;
use crate::cuda::twins::strays;

/// Damage this close to a zone's edge counts as reaching it: a kernel may store one field of each element.
const EDGE: u64 = 64;

/// The findings of the services that have ended, or of all if no more will end.
pub fn collect(context: &mut ContextState, table: &mut BlockTable, is_final: bool) -> Vec<Finding> {
    let checker = &context.checker;
    let is_complete = |damage: &Damage| is_final || checker.done(damage.timeline) >= damage.ticket;
    context.early.extend(checker.take_reports());
    if let Some(staging) = &mut context.staging {
        context.early.extend(staging.examine(checker));
    }
    // A copy that a free has overtaken explains the damage that it goes on to do.
    let mut findings = context.pending.verdicts(checker, table);
    if !context.early.iter().any(is_complete) {
        return findings;
    }
    let mut complete: Vec<_> = context.early.extract_if(.., |damage| is_complete(damage)).collect();
    complete.extend(checker.take_reports());
    complete.retain(|damage| !came_after_fault(context.handle, damage.timeline, damage.ticket));
    complete.sort_by_key(|damage| (damage.ticket, damage.low));
    findings.extend(context.pending.verdicts(checker, table));
    findings.extend(complete.iter().filter_map(|damage| judge(context, table, damage, &complete)));
    findings
}

/// Reports what was collected. `--on-error abort` comes too late to prevent it, and stops the rest.
pub fn announce(mut findings: Vec<Finding>) {
    strays::sift(&mut findings);
    let aborts = !findings.is_empty() && options().on_error == OnError::Abort;
    findings.into_iter().for_each(report);
    if aborts {
        crate::check::ending::abort_as_explained();
    }
}

fn judge(context: &ContextState, table: &mut BlockTable, damage: &Damage, batch: &[Damage]) -> Option<Finding> {
    let owner = table.recall(damage.start, damage.generation)?.clone();
    let span = owner.order(Phase::Armed).span(damage.zone);
    let (from_start, to_end) = (damage.low < span.start + EDGE, damage.high + EDGE >= span.end);
    let is_apron = damage.zone == Zone::Front && owner.has_apron();

    // A long overrun goes on through the zones and blocks above it, and a long underrun through those below.
    let below_spills = table.holding(owner.base - 1).is_some_and(|below| below.reported.spills);
    let is_first_zone = damage.zone == Zone::Front && !is_apron;
    let continues = from_start && (below_spills || owner.reported.spills && !is_first_zone);
    let front_too = batch
        .iter()
        .any(|other| other.zone == Zone::Front && (span.end..owner.allocation_end() + EDGE).contains(&other.low));
    let is_underrun = damage.zone == Zone::Tail && to_end && !from_start && front_too;
    let reported = &mut table.recall(damage.start, damage.generation)?.reported;
    reported.spills |=
        owner.backing != Backing::Guarded && to_end && !is_underrun && (continues || damage.zone != Zone::Front);
    let is_known = std::mem::replace(&mut reported.checksums[damage.zone as usize], damage.checksum) == damage.checksum;
    if is_known || continues || is_underrun || reported.excused {
        return None;
    }

    let above = if is_apron { table.began_at(owner.allocation_end(), damage.ticket) } else { None };
    let victim = above.unwrap_or(&owner).clone();
    if victim.backing == Backing::Spacer {
        return None;
    }
    let suspects = blame::suspects(&context.history, damage, &owner, &victim);
    let after_free = victim.freed.is_some() && suspects.first().is_some_and(|launch| launch.clock > victim.since.clock);
    let (kind, zone) = match damage.zone {
        _ if after_free || damage.zone == Zone::Body => (Kind::UseAfterFree, Zone::Body),
        _ if damage.low < victim.start() => (Kind::Underflow, Zone::Front),
        _ => (Kind::Overflow, Zone::Tail),
    };
    let mut finding = describe(kind, damage, &victim);
    // Copies cannot look at pinned memory just before a launch, so the CPU may have done it.
    let culprit = if victim.backing == Backing::Pinned && !damage.done_is_exact {
        finding.details.extend(blame::range(&suspects));
        None
    } else {
        blame::accuse(&mut finding, &suspects)
    };
    if suspects.is_empty() && victim.host_visible() {
        (finding.detection, finding.stack) = match victim.freed {
            _ if kind == Kind::UseAfterFree => (Detection::AtReuse, Vec::new()),
            Some(free) => (Detection::AtFree, frames(free)),
            None => (Detection::AtExit, Vec::new()),
        };
    }

    // Further damage to the same zone is news only if it can be pinned on another launch.
    let blamed = &mut table.recall(victim.start(), victim.generation)?.reported.blamed[zone as usize];
    let clock = culprit.map_or(0, |launch| launch.clock);
    if blamed.is_some_and(|earlier| clock <= earlier) {
        return None;
    }
    *blamed = Some(suspects.last().map_or(0, |launch| launch.clock));
    Some(finding)
}

fn describe(kind: Kind, damage: &Damage, victim: &Block) -> Finding {
    let mut object = victim.object();
    if kind != Kind::UseAfterFree {
        object.freed.clear();
    }
    Finding {
        kind,
        access: Some(Access::Write),
        address: Some(damage.low),
        size: Some(damage.high - damage.low + 1),
        object: Some(object),
        detection: Detection::Device,
        outcome: Outcome::Ran,
        details: vec![Detail::Fingerprint(fingerprint(victim.allocated))],
        ..Finding::default()
    }
}
