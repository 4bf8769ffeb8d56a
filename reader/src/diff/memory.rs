//! Memory by stack in two runs, with stacks matched by the names of their functions.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::Run;
use crate::stats::{CallTree, Measure, REGIONS, Usage, leaders};
use crate::symbols::Location;
use crate::text::hex;

/// The measures by which stacks are picked and shown.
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
    /// The old run's figures.
    pub old: Usage,
    /// The new run's.
    pub new: Usage,
}

fn build_ids(run: Run) -> HashSet<String> {
    let modules = run.profiles.iter().flat_map(|profile| profile.trace.records().modules.values());
    modules.map(|module| hex(&module.build_id)).collect()
}

pub(super) fn compare(old: Run, new: Run, top: usize) -> Vec<MemoryChange> {
    let in_both = &build_ids(old) & &build_ids(new);
    let name = |location: &Location| match &location.build_id {
        _ if location.function.is_some() => location.label(),
        Some(id) if in_both.contains(id) => location.module_offset(),
        _ => "(no symbols)".into(),
    };
    let compare_region = |region| {
        let mut tree = CallTree::new();
        let [mut before, after] = [old, new].map(|run| {
            run.profiles.iter().for_each(|profile| tree.add(0, profile, region, run.symbols, name));
            tree.nodes.iter_mut().map(|node| std::mem::take(&mut node.own)).collect::<Vec<_>>()
        });
        before.resize(after.len(), Usage::default());
        let pairs: Vec<_> = before.into_iter().zip(after).collect();
        let mut change =
            MemoryChange { region: region.name(), old: Usage::default(), new: Usage::default(), stacks: Vec::new() };
        for (old, new) in &pairs {
            change.old.add(old);
            change.new.add(new);
        }
        let distance = |measure: Measure, (old, new): &(Usage, Usage)| measure.of(old).abs_diff(measure.of(new));
        let leading = MEASURES.into_iter().flat_map(|measure| leaders(&pairs, top, |pair| distance(measure, pair)));
        let mut nodes = Vec::from_iter(leading.collect::<BTreeSet<_>>());
        nodes.sort_by_key(|node| Reverse(MEASURES.map(|measure| distance(measure, &pairs[*node]))));
        change.stacks.extend(nodes.into_iter().map(|node| {
            let (old, new) = pairs[node];
            StackChange { functions: tree.path(node).into_iter().map(Into::into).collect(), old, new }
        }));
        change
    };
    let is_used = |change: &MemoryChange| change.old != Usage::default() || change.new != Usage::default();
    REGIONS.into_iter().map(compare_region).filter(is_used).collect()
}
