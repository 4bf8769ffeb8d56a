//! Blocks that end exactly at their guard, for the load that stays within malloc's rounding.
//!
//! Such blocks are aligned only as much as their size is, which breaks a promise to the program. So a failure proves
//! nothing, and a guard's fault counts only if the program works with the same misalignment and the guard further off.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;

use cutrace_format::finding::{Access, Kind};
use cutrace_format::trial::{Batch, Guards, Placement, Trial};
use cutrace_reader::report;
use cutrace_reader::symbols::user_site;
use cutrace_reader::text::counted;

use super::evidence::Exhibit;
use super::runner::Run;
use super::sighting::{Sighting, Signature};
use super::state::{Hunt, bisect, describe, in_report, place};
use super::strays::{MALLOC_ALIGNMENT, found};

const RAISED_ALIGNMENTS: [u8; 2] = [4, 8];
const MOST_SPARED_SITES: usize = 3;
const EXACT: Placement = Placement::End { alignment: 1, slack: 0 };

/// What came of one run and the examination of its faults.
struct Attempt {
    confirmed: usize,
    /// Whether the program got through, or failed for a reason that is now known.
    has_worked: bool,
    run: Run,
}

pub fn everywhere(hunt: &mut Hunt) -> anyhow::Result<Option<String>> {
    let exact = attempt(hunt, 1, &[])?;
    if exact.has_worked {
        return Ok(Some(found(exact.confirmed)));
    }
    hunt.needs_alignment = true;
    let excuse = "the program needs malloc's alignment, which is no error";
    for alignment in RAISED_ALIGNMENTS {
        let raised = attempt(hunt, alignment, &[])?;
        if raised.has_worked {
            return Ok(Some(format!("{excuse}; with ends rounded to {alignment} bytes, {}", found(raised.confirmed))));
        }
    }
    Ok(Some(format!("{excuse}; it fails with less than {MALLOC_ALIGNMENT} bytes")))
}

/// Looks for the few sites that need their alignment, so that the rest can do without.
pub fn by_site(hunt: &mut Hunt) -> anyhow::Result<Option<String>> {
    if !hunt.needs_alignment {
        return Ok(None);
    }
    let (mut spared, mut places) = (Vec::new(), Vec::new());
    let mut failed = hunt.runner.run("exact ends", &hunt.plan(trial(hunt.guards_everywhere(EXACT), &spared)))?;
    while spared.len() < MOST_SPARED_SITES {
        let mut batches: Vec<_> = failed.batches().into_values().collect();
        batches.retain(|(each, _)| {
            each.batch.size % u64::from(MALLOC_ALIGNMENT) != 0 && !spared.contains(&each.batch.site)
        });
        batches.dedup_by_key(|(each, _)| each.batch.site);
        let index = bisect(0..batches.len() as u64, |index, left| {
            let last = Batch { site: batches[index as usize].0.batch.site, ..Batch::LAST };
            let plan = hunt.plan(trial(Guards { last, ..hunt.guards_everywhere(EXACT) }, &spared));
            let run = hunt.runner.run(&format!("one of {} needs its alignment", counted(left, "site")), &plan)?;
            Ok(has_failed(hunt, &run))
        })?;
        let Some((needy, trace)) = batches.get(index as usize) else { break };
        let trace = &failed.traces[*trace];
        places.extend(user_site(&hunt.runner.symbolizer.stack(trace, trace.frames(needy.stack))).map(place));
        spared.push(needy.batch.site);
        let attempt = attempt(hunt, 1, &spared)?;
        if attempt.has_worked {
            let places = places.join(", ");
            return Ok(Some(format!("the blocks from {places} need it; in the rest, {}", found(attempt.confirmed))));
        }
        failed = attempt.run;
    }
    Ok(Some("too many sites need it, so a load within the rounding of a block's size may have been missed".into()))
}

fn trial(guards: Guards, spared: &[u64]) -> Trial {
    Trial { guards: Some(guards), spared: spared.into(), lists_batches: guards.last == Batch::LAST, ..Trial::default() }
}

/// Stores and calls are checked to the byte at any alignment, so a new finding of theirs is a failure too.
fn is_suspect(signature: &Signature) -> bool {
    signature.hit_guard && signature.kind == Kind::Overflow && signature.access == Some(Access::Read)
}

fn has_failed(hunt: &mut Hunt, run: &Run) -> bool {
    let mut reference = hunt.reference().clone();
    reference.leave_out_findings();
    hunt.with_guards.iter().for_each(|outcome| reference.learn(outcome));
    let known: Vec<_> = hunt.evidence.confirmed().chain(hunt.evidence.unrepeated.keys()).collect();
    let is_new = |signature| !is_suspect(signature) && !known.iter().any(|known| known.is_like(signature));
    reference.difference(&run.outcome).is_some() || run.outcome.findings.iter().any(is_new)
}

fn attempt(hunt: &mut Hunt, alignment: u8, spared: &[u64]) -> anyhow::Result<Attempt> {
    let guards = hunt.guards_everywhere(Placement::End { alignment, slack: 0 });
    let doing = if alignment == 1 { "exact ends".into() } else { format!("ends rounded to {alignment} bytes") };
    let run = hunt.runner.run(&doing, &hunt.plan(trial(guards, spared)))?;
    let (mut confirmed, mut examined) = (0, BTreeSet::new());
    for sighting in run.sightings.iter().filter(|sighting| is_suspect(&sighting.signature)) {
        let code = &sighting.signature.code;
        let is_known = hunt.evidence.confirmed().any(|known| is_suspect(known) && known.code == *code);
        if !is_known && examined.insert(code) {
            confirmed += usize::from(examine(hunt, &run, sighting, alignment)?);
        }
    }
    // What a stray load gets from its guard page may change the result, and a clock may have moved on.
    let is_explained = run.outcome.findings.iter().any(|each| each.hit_guard && hunt.evidence.has(each));
    if !is_explained && !hunt.needs_alignment && has_failed(hunt, &run) {
        hunt.control()?;
    }
    Ok(Attempt { confirmed, has_worked: is_explained || !has_failed(hunt, &run), run })
}

/// A word-at-a-time loop loads the aligned word that holds a block's last byte, and ignores the rest of it.
fn is_load_of_last_word(finding: &report::Finding) -> bool {
    let block_size = finding.object.as_ref().and_then(|object| object.size);
    let offset = finding.offset.and_then(|offset| u64::try_from(offset).ok());
    let (Some(block_size), Some(offset), Some(width)) = (block_size, offset, finding.size) else { return false };
    offset < block_size && width <= MALLOC_ALIGNMENT.into() && offset.is_multiple_of(width)
}

/// Keeps a guard's fault if it is the program's, and says whether it is.
fn examine(hunt: &mut Hunt, run: &Run, sighting: &Sighting, alignment: u8) -> anyhow::Result<bool> {
    let Sighting { signature, finding, .. } = sighting;
    let (Some(site), Some(object)) = (signature.site, &finding.object) else { return Ok(false) };
    let report = hunt.report(run);
    let described = in_report(sighting, &report);
    let words = described.map_or(finding.kind.name().into(), describe);
    if described.is_some_and(is_load_of_last_word) {
        hunt.caveats.insert(format!("An aligned load of a block's last word is not counted as an error: {words}"));
        return Ok(false);
    }
    let (first, last) =
        (Batch { site, size: object.size, stack: 0 }, Batch { site, size: object.size, stack: u64::MAX });
    let with = |hunt: &mut Hunt, doing: &str, slack| {
        let guards = Guards { placement: Placement::End { alignment, slack }, first, last, may_sample: false };
        hunt.runner.run(doing, &hunt.plan(trial(guards, &[])))
    };
    let faults = |run: &Run| run.outcome.findings.contains(signature);

    let unguarded = with(hunt, "one block as misaligned, with its guard further off", MALLOC_ALIGNMENT)?;
    if has_failed(hunt, &unguarded) {
        hunt.control()?;
    }
    if faults(&unguarded) || has_failed(hunt, &unguarded) {
        return Ok(false);
    }
    let again = with(hunt, "one block at its exact end, to see whether the load repeats", 0)?;
    if !faults(&again) {
        hunt.evidence.unrepeated.insert(signature.clone(), words);
        return Ok(false);
    }
    hunt.evidence.exhibits.push(Exhibit { run: again, confirmed: [signature.clone()].into(), deduced: None });
    Ok(true)
}
