//! Finds the byte of fresh memory that the result depends on.
//!
//! All fresh bytes are put in one order, by batch and then by offset. A run has a pattern up to some place in that
//! order and zeros after it. Bisection leaves two runs that differ in one offset of one batch, and in their result.

#![forbid(unsafe_code)]

use std::time::Duration;

use cutrace_format::extension::Extension;
use cutrace_format::finding::{Access, Finding, Kind, Object, Region};
use cutrace_format::trial::{Allocated, Batch, Fill, Guards, MOST_FILLED_BYTES, Placement, Trial};
use cutrace_reader::text::{counted, size};

use super::evidence::{Deduced, Exhibit};
use super::outcome::Reference;
use super::runner::{Plan, Run};
use super::state::{Hunt, bisect, describe, in_report};
use super::strays::MALLOC_ALIGNMENT;

/// As integers and as floats of any width: -1 or not a number, large and positive, and large and negative.
const PATTERNS: [u8; 3] = [0xff, 0x55, 0xca];
/// Which of the confirming runs have the pattern in the suspect byte. They follow no rhythm that a program's own
/// state could share, and a result that is a coin's toss passes once in 2,048 times.
const CONFIRMING: [bool; 12] = [false, true, true, false, true, false, false, true, true, false, false, true];
const MOST_FINDINGS: usize = 3;
const MOST_FALSE_LEADS: usize = 2;
const FALSE_LEAD: &str =
    "A change in the result did not follow any one byte of fresh memory, so the result probably varies by itself.";
/// A pattern costs no more than zeros, so a run that takes this much longer has been sent into a loop.
const SLOWDOWN: u32 = 5;
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

pub fn fills(hunt: &mut Hunt) -> anyhow::Result<Option<String>> {
    let (mut spared, mut false_leads, mut batches) = (Vec::new(), 0, 0);
    let mut patterns = PATTERNS.into_iter().peekable();
    while let Some(&byte) = patterns.peek().filter(|_| spared.len() < MOST_FINDINGS && false_leads < MOST_FALSE_LEADS) {
        let search = Search { byte, spared: spared.clone() };
        let run = search.run(hunt, &format!("{byte:#04x} in fresh memory"), Batch::LAST, u64::MAX)?;
        let candidates = search.candidates(&run);
        batches = batches.max(candidates.len() as u64);
        if candidates.iter().any(|each| fillable_bytes(each) < each.batch.size) {
            hunt.caveats.insert(format!("Only the first {} of a host block were filled.", size(MOST_FILLED_BYTES)));
        }
        if hunt.reference().difference(&run.outcome).is_some() {
            // The result may have changed for good, as a date does.
            hunt.control()?;
        }
        if hunt.reference().difference(&run.outcome).is_none() {
            patterns.next();
            continue;
        }
        hunt.suspicion = Some("The result changed with the content of fresh memory, and the cause was not found.");
        match search.locate(hunt, &candidates)? {
            Some(site) => spared.push(site),
            None => {
                false_leads += 1;
                hunt.caveats.insert(FALSE_LEAD.into());
            }
        }
        hunt.suspicion = None;
    }
    let among = format!("among {}", counted(batches, "distinct allocation"));
    let finding = match spared.len() as u64 {
        0 => format!("no unset byte that changes the result, {among}"),
        count => format!("{} that the result depends on, {among}", counted(count, "unset byte")),
    };
    let caution = match patterns.peek() {
        None => "",
        Some(_) if false_leads == MOST_FALSE_LEADS => "; given up, since the result varies",
        Some(_) => "; there may be more",
    };
    Ok(Some(finding + caution))
}

fn fillable_bytes(allocated: &Allocated) -> u64 {
    let is_capped = matches!(allocated.region, Region::Heap | Region::Managed);
    if is_capped { allocated.batch.size.min(MOST_FILLED_BYTES) } else { allocated.batch.size }
}

struct Search {
    byte: u8,
    /// The sites of earlier findings.
    spared: Vec<u64>,
}

impl Search {
    fn trial(&self, last: Batch, bytes_of_last: u64) -> Trial {
        Trial {
            fill: Fill { byte: self.byte, last, bytes_of_last },
            guards: None,
            spared: self.spared.clone(),
            lists_batches: last == Batch::LAST,
        }
    }

    fn run(&self, hunt: &mut Hunt, doing: &str, last: Batch, bytes_of_last: u64) -> anyhow::Result<Run> {
        let patience = hunt.with_zeros.as_ref().map(|(_, longest)| LEAST_PATIENCE + *longest * SLOWDOWN);
        hunt.runner.run(doing, &Plan { patience, ..hunt.plan(self.trial(last, bytes_of_last)) })
    }

    fn candidates(&self, run: &Run) -> Vec<Allocated> {
        let all = run.batches().into_values().map(|(allocated, _)| allocated);
        all.filter(|each| !each.is_zeroed && each.batch.size > 0 && !self.spared.contains(&each.batch.site)).collect()
    }

    /// Returns the site of the finding, if there is one.
    fn locate(&self, hunt: &mut Hunt, candidates: &[Allocated]) -> anyhow::Result<Option<u64>> {
        let mut differs = |doing: String, last, bytes| {
            let run = self.run(hunt, &doing, last, bytes)?;
            Ok(hunt.reference().difference(&run.outcome).is_some())
        };
        // By site first, since a few sites have most of the batches and are no likelier for that.
        let sites: Vec<_> = candidates.chunk_by(|one, next| one.batch.site == next.batch.site).collect();
        let index = bisect(0..sites.len() as u64, |index, left| {
            let last = Batch { site: sites[index as usize][0].batch.site, ..Batch::LAST };
            differs(format!("the result depends on one of {}", counted(left, "allocation site")), last, u64::MAX)
        })?;
        let Some(site) = sites.get(index as usize) else { return Ok(None) };
        let index = bisect(0..site.len() as u64, |index, left| {
            let doing = format!("the result depends on one of that site's {left} stacks and sizes");
            differs(doing, site[index as usize].batch, u64::MAX)
        })?;
        let culprit = &site[index as usize];
        let offset = bisect(0..fillable_bytes(culprit), |offset, left| {
            differs(format!("the result depends on one of {}", counted(left, "byte")), culprit.batch, offset + 1)
        })?;
        let Some((run, effect)) = self.confirm(hunt, culprit.batch, offset)? else { return Ok(None) };
        let Some(deduced) = self.finding(hunt, &run, culprit.batch, offset, effect) else { return Ok(None) };
        hunt.evidence.exhibits.push(Exhibit { run, confirmed: [].into(), deduced: Some(deduced) });
        Ok(Some(culprit.batch.site))
    }

    /// Returns a run with the pattern in that byte, and what it did differently. The block lies on pages of its own
    /// here, so that a stray load from a neighbour is not taken for a use of its bytes.
    fn confirm(&self, hunt: &mut Hunt, batch: Batch, offset: u64) -> anyhow::Result<Option<(Run, String)>> {
        let placement = Placement::End { alignment: MALLOC_ALIGNMENT, slack: 0 };
        let guards = Some(Guards { placement, first: batch, last: batch, may_sample: true });
        let (mut with_zero, mut with_pattern) = (None::<Reference>, Vec::<Run>::new());
        let (mut longest, mut effect) = (Duration::ZERO, None);
        for has_pattern in CONFIRMING {
            let mut plan = hunt.plan(Trial { guards, ..self.trial(batch, offset + u64::from(has_pattern)) });
            if has_pattern {
                plan.patience = Some(LEAST_PATIENCE + longest * SLOWDOWN);
            }
            let byte = if has_pattern { self.byte } else { 0 };
            let run = hunt.runner.run(&format!("{byte:#04x} in that byte, to see whether it repeats"), &plan)?;
            let reference = with_zero.get_or_insert_with(|| hunt.reference().moved_to(run.outcome.clone()));
            if has_pattern {
                with_pattern.push(run);
            } else {
                reference.learn(&run.outcome);
                longest = longest.max(run.duration);
            }
            let mut differences = with_pattern.iter().map(|run| reference.difference(&run.outcome));
            if !differences.clone().all(|difference| difference.is_some()) {
                // What has misled the search may show itself now.
                hunt.reference().leave_out_like(reference);
                return hunt.control().map(|()| None);
            }
            effect = differences.next_back().flatten();
        }
        Ok(with_pattern.pop().zip(effect))
    }

    fn finding(&self, hunt: &Hunt, run: &Run, batch: Batch, offset: u64, effect: String) -> Option<Deduced> {
        let (Allocated { stack, region, .. }, index) = *run.batches().get(&batch)?;
        let trace = &run.traces[index];
        let allocated: Vec<_> = trace.frames(stack).collect();
        let member = hunt.runner.symbolizer.member_at(trace, &allocated, batch.size, offset);
        let report = hunt.report(run);
        let mut new = run.sightings.iter().filter(|sighting| !hunt.evidence.has(&sighting.signature));
        let consequence = new.find_map(|sighting| in_report(sighting, &report)).map(describe);
        // Of the frozen kinds, this is the one in which a program reads what an earlier block has left.
        let finding = Finding {
            kind: Kind::UseAfterFree,
            access: Some(Access::Read),
            address: Some(offset),
            object: Some(Object { region, size: batch.size, allocated, ..Object::default() }),
            thread: trace.process().pid,
            ..Finding::default()
        };
        let effect = format!("with {:#04x} there, {effect}", self.byte);
        let extensions =
            vec![Extension::Kind("uninitialised".into()), Extension::Unset { member, effect, consequence }];
        Some(Deduced { trace: index, finding, extensions })
    }
}
