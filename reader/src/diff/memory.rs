//! Memory by stack in two runs, with stacks matched by the names of their functions.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::Run;
use crate::stats::{CallTree, Measure, REGIONS, Usage, leaders};
use crate::symbols::Location;
use crate::text::{file_name, hex};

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

/// The file names of the modules in which no frame has a function's name.
fn nameless_modules(run: Run) -> HashSet<String> {
    let mut is_named = HashMap::new();
    for trace in run.profiles.iter().map(|profile| profile.trace) {
        for locations in trace.records().stack_frames().map(|frame| run.symbols.frame(trace, frame)) {
            for Location { module, function, .. } in locations.iter() {
                *is_named.entry(module_name(module).to_owned()).or_default() |= function.is_some();
            }
        }
    }
    is_named.into_iter().filter(|(_, is_named): &(_, bool)| !is_named).map(|(name, _)| name).collect()
}

fn module_name(path: &Option<String>) -> &str {
    path.as_deref().map_or("", file_name)
}

pub(super) fn compare(old: Run, new: Run, top: usize) -> Vec<MemoryChange> {
    let in_both = &build_ids(old) & &build_ids(new);
    let nameless = &nameless_modules(old) | &nameless_modules(new);
    // A frame that one run cannot name has no counterpart, so both leave it out.
    let name = |location: &Location| match &location.build_id {
        Some(id) if in_both.contains(id) => Some(location.label()),
        _ if nameless.contains(module_name(&location.module)) => None,
        _ => location.function.clone(),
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
