//! Memory by stack in two runs, with stacks matched by the names of their functions.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use cutrace_format::StackId;
use cutrace_format::finding::Region;
use serde::Serialize;

use super::Run;
use super::naming::{Fingerprint, Naming};
use crate::stats::{Measure, REGIONS, Usage, leaders};

/// The measures that are compared.
pub(super) const MEASURES: [Measure; 3] = [Measure::Peak, Measure::Live, Measure::Allocations];

/// One kind of memory in both runs. The figures of a run's processes are added up.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryChange {
    /// `heap`, `device`, `pinned` or `managed`.
    pub region: &'static str,
    /// The old run's figures.
    pub old: Usage,
    /// The new run's.
    pub new: Usage,
    /// The stacks that changed most.
    pub stacks: Vec<StackChange>,
}

/// One allocation stack in both runs.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct StackChange {
    /// Innermost first.
    pub functions: Vec<String>,
    /// The index of the first that the text shows.
    #[serde(skip)]
    pub(super) first_shown: usize,
    /// The old run's figures.
    pub old: Usage,
    /// The new run's.
    pub new: Usage,
}

/// One stack of one process.
struct Share<'a> {
    fingerprint: Fingerprint,
    /// 0 for the old run, and 1 for the new.
    side: u8,
    /// An index into that run's profiles.
    process: u32,
    figures: &'a (StackId, Usage),
}

/// The measures by which stacks are picked and shown, the weightiest first. Where events were lost, the
/// numbers of allocations differ only because of that, and the end is known better than the peak.
pub(super) fn telling_measures(runs: [Run; 2]) -> &'static [Measure] {
    let mut profiles = runs.iter().flat_map(|run| run.profiles);
    if profiles.any(|profile| profile.gaps.events_lost > 0) { &[Measure::Live, Measure::Peak] } else { &MEASURES }
}

pub(super) fn compare(old: Run, new: Run, top: usize) -> Vec<MemoryChange> {
    let naming = Naming::new(old, new);
    let changes = REGIONS.into_iter().map(|region| compare_region([old, new], region, &naming, top));
    changes.filter(|change| [change.old, change.new] != [Usage::default(); 2]).collect()
}

fn compare_region(runs: [Run; 2], region: Region, naming: &Naming, top: usize) -> MemoryChange {
    let shares = sorted_shares(runs, region, naming);
    let [old, new] = sums(&shares);
    let alike = shares.chunk_by(|one, next| one.fingerprint == next.fingerprint);
    let changed: Vec<_> =
        alike.filter(|shares| MEASURES.iter().any(|measure| distance(shares, *measure) > 0)).collect();

    let measures = telling_measures(runs);
    let leading = measures.iter().flat_map(|measure| leaders(&changed, top, |shares| distance(shares, *measure)));
    let mut shown: Vec<_> = BTreeSet::from_iter(leading).into_iter().map(|index| changed[index]).collect();
    shown.sort_by_cached_key(|shares| Reverse(Vec::from_iter(measures.iter().map(|each| distance(shares, *each)))));

    let describe = |shares: &[Share]| {
        let Share { side, process, figures: (stack, _), .. } = shares[0];
        let run = runs[usize::from(side)];
        let [old, new] = sums(shares);
        let trace = run.profiles[process as usize].trace;
        let (functions, first_shown) = (naming.functions(run, trace, *stack), naming.served_depth(run, trace, *stack));
        StackChange { functions, first_shown, old, new }
    };
    MemoryChange { region: region.name(), old, new, stacks: shown.into_iter().map(describe).collect() }
}

/// Every stack of both runs, with those of the same functions side by side.
fn sorted_shares<'a>(runs: [Run<'a>; 2], region: Region, naming: &Naming) -> Vec<Share<'a>> {
    let profiles = runs.iter().flat_map(|run| run.profiles);
    let mut shares = Vec::with_capacity(profiles.map(|profile| profile.stacks_in(region).len()).sum());
    for (side, run) in (0..).zip(runs) {
        for (process, profile) in (0..).zip(run.profiles) {
            let mut fingerprints = naming.fingerprints(run, profile.trace);
            for figures @ (stack, _) in profile.stacks_in(region) {
                shares.push(Share { fingerprint: fingerprints.of(*stack), side, process, figures });
            }
        }
    }
    shares.sort_unstable_by_key(|share| share.fingerprint);
    shares
}

/// The old run's figures and the new run's.
fn sums(shares: &[Share]) -> [Usage; 2] {
    let mut sums = [Usage::default(); 2];
    for Share { side, figures: (_, usage), .. } in shares {
        sums[usize::from(*side)].add(usage);
    }
    sums
}

fn distance(shares: &[Share], measure: Measure) -> u64 {
    let [old, new] = sums(shares);
    measure.of(&old).abs_diff(measure.of(&new))
}
