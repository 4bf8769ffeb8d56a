//! What a hunt has learnt so far, and the steps that its stages share.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use cutrace_format::trial::{Batch, Guards, Placement, Trial};
use cutrace_reader::report::{self, Report, explain};
use cutrace_reader::symbols::Location;

use super::evidence::{Evidence, Exhibit};
use super::outcome::{Outcome, Reference};
use super::runner::{Plan, Run, Runner};
use super::sighting::{Sighting, Signature};

/// How often a run is made again for a finding that does not repeat at once.
const REPEATS: usize = 2;
/// The longest that any run may take, as a multiple of the first run's time, and the least that it is given.
const SLOWDOWN: u32 = 100;
const SLOWDOWN_WITH_EVERY_GUARD: u32 = 2000;
const LEAST_PATIENCE: Duration = Duration::from_secs(60);

pub struct Hunt {
    pub runner: Runner,
    pub evidence: Evidence,
    /// `--guard`: no run makes do with a sample.
    pub guards_every_block: bool,
    pub may_choose_launches: bool,
    pub first_duration: Duration,
    /// What the program does with zeros in fresh memory, and the longest that it has taken.
    pub with_zeros: Option<(Reference, Duration)>,
    /// What it does with guards at malloc's alignment. That differs if it depends on the order of addresses.
    pub with_guards: Vec<Outcome>,
    /// It has failed with every block at its exact end.
    pub needs_alignment: bool,
    /// What is being looked into, for a hunt that has to stop meanwhile.
    pub suspicion: Option<&'static str>,
    /// What went unchecked in a later run.
    pub caveats: BTreeSet<String>,
}

impl Hunt {
    pub fn new(runner: Runner, guards_every_block: bool, may_choose_launches: bool) -> Self {
        Self {
            runner,
            evidence: Evidence::default(),
            guards_every_block,
            may_choose_launches,
            first_duration: Duration::ZERO,
            with_zeros: None,
            with_guards: Vec::new(),
            needs_alignment: false,
            suspicion: None,
            caveats: BTreeSet::new(),
        }
    }

    pub fn patience(&self) -> Duration {
        let slowdown = if self.guards_every_block { SLOWDOWN_WITH_EVERY_GUARD } else { SLOWDOWN };
        LEAST_PATIENCE + self.first_duration * slowdown
    }

    pub fn plan(&self, trial: Trial) -> Plan {
        Plan { trial: Some(trial), variables: Vec::new(), patience: Some(self.patience()) }
    }

    pub fn guards_everywhere(&self, placement: Placement) -> Guards {
        Guards { placement, first: Batch::FIRST, last: Batch::LAST, may_sample: !self.guards_every_block }
    }

    /// Runs with zeros, and learns what varies by itself.
    pub fn control(&mut self) -> anyhow::Result<()> {
        let run = self.runner.run("zeros in fresh memory, for comparison", &self.plan(Trial::default()))?;
        let (reference, longest) =
            self.with_zeros.get_or_insert_with(|| (Reference::new(run.outcome.clone()), run.duration));
        reference.learn(&run.outcome);
        *longest = run.duration.max(*longest);
        Ok(())
    }

    /// The stage that makes it comes before any that compares.
    pub fn reference(&mut self) -> &mut Reference {
        &mut self.with_zeros.as_mut().expect("the runs with zeros come first").0
    }

    /// The run's findings, in words.
    pub fn report(&self, run: &Run) -> Report {
        Report::new(&run.traces, &self.runner.symbolizer)
    }

    pub fn note_caveats(&mut self, run: &Run) {
        let processes = self.report(run).processes;
        self.caveats.extend(processes.into_iter().flat_map(|process| process.caveats));
    }

    /// Keeps the run's new findings that `counts` accepts, as far as the same plan shows them again. Returns how
    /// many that is.
    pub fn confirm(&mut self, run: Run, plan: &Plan, counts: impl Fn(&Signature) -> bool) -> anyhow::Result<usize> {
        let is_new = |signature: &&Signature| counts(signature) && !self.evidence.has(signature);
        let mut doubtful: BTreeSet<_> = run.outcome.findings.iter().filter(is_new).cloned().collect();
        if !doubtful.is_empty() {
            let report = self.report(&run);
            for sighting in run.sightings.iter().filter(|sighting| doubtful.contains(&sighting.signature)) {
                let words = in_report(sighting, &report).map_or(sighting.finding.kind.name().into(), describe);
                self.evidence.unrepeated.entry(sighting.signature.clone()).or_insert(words);
            }
        }
        // It goes in at once, so that whatever is confirmed outlasts the end of the runs.
        let index = self.evidence.exhibits.len();
        self.evidence.exhibits.push(Exhibit { run, confirmed: BTreeSet::new(), deduced: None });
        for _ in 0..REPEATS {
            if !doubtful.is_empty() {
                let again = self.runner.run("the same again, to see whether its findings repeat", plan)?;
                let repeated = doubtful.extract_if(.., |signature| again.outcome.findings.contains(signature));
                self.evidence.exhibits[index].confirmed.extend(repeated);
            }
        }
        let count = self.evidence.exhibits[index].confirmed.len();
        if count == 0 && index > 0 {
            self.evidence.exhibits.pop();
        }
        Ok(count)
    }
}

/// `None` for a repeat that the report has merged into an earlier finding.
pub fn in_report<'a>(sighting: &Sighting, report: &'a Report) -> Option<&'a report::Finding> {
    let moment = |finding: &cutrace_format::finding::Finding| (finding.micros, finding.thread, finding.address);
    report.findings.iter().find(|finding| moment(&finding.recorded) == moment(&sighting.finding))
}

pub fn place(location: &Location) -> String {
    location.place().unwrap_or_else(|| location.label())
}

pub fn describe(finding: &report::Finding) -> String {
    let place = finding.site().map_or(String::new(), |site| format!(" ({})", place(site)));
    explain(finding).headline + &place
}

/// The first of `candidates` at which `has_changed` holds, given that it holds at the last and not before the first.
/// Where it holds now and then, this still finds one at which it starts to.
pub fn bisect(
    candidates: Range<u64>,
    mut has_changed: impl FnMut(u64, u64) -> anyhow::Result<bool>,
) -> anyhow::Result<u64> {
    let (mut lowest, mut highest) = (candidates.start, candidates.end.saturating_sub(1));
    while lowest < highest {
        let middle = lowest + (highest - lowest) / 2;
        if has_changed(middle, highest - lowest + 1)? {
            highest = middle;
        } else {
            lowest = middle + 1;
        }
    }
    Ok(lowest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bisection_finds_each_of_ten_thousand_in_fourteen_steps() {
        for culprit in 0..10_000 {
            let mut steps = 0;
            let found = bisect(0..10_000, |candidate, _| {
                steps += 1;
                Ok(candidate >= culprit)
            });
            assert!(found.unwrap() == culprit && steps <= 14);
        }
    }
}
