//! The flame graph's data and controls; `assets/flame.js` draws it.

use std::collections::HashMap;

use maud::{Markup, PreEscaped, html};
use serde::Serialize;

use super::functions::{Functions, Tree};
use super::memory::Featured;
use crate::names::{program, seconds};
use crate::stats::{Measure, Profile, REGIONS, Usage};
use crate::symbols::Location;

/// Frames under one part in so many by every measure are left out, which bounds the page's size.
const FINE_PARTS: u64 = 1000;
/// The same for the processes after the first few.
const COARSE_PARTS: u64 = 100;
const FINE_PROCESSES: usize = 4;
/// Stands for a process's index in the graphs of all together.
const ALL_PROCESSES: &str = "all";

#[derive(Default, Serialize)]
struct Data {
    /// Each one's name and file, and whether it is interpreted.
    functions: Vec<(String, String, bool)>,
    graphs: Vec<Graph>,
    #[serde(skip)]
    function_indices: HashMap<usize, usize>,
}

/// One kind of memory. Its lists have an entry for each of [`Measure::ALL`].
#[derive(Serialize)]
struct Graph {
    process: String,
    region: &'static str,
    /// What the widths show, or nothing for a measure that has no meaning here.
    captions: Vec<Option<String>>,
    /// Each node's parent, function and values with its callees'.
    nodes: Vec<(usize, usize, Vec<u64>)>,
}

impl Data {
    /// The nodes of a tree that are wide enough by some measure.
    fn nodes(&mut self, tree: &Tree, parts: u64, functions: &Functions) -> Vec<(usize, usize, Vec<u64>)> {
        let mut totals: Vec<Usage> = tree.nodes.iter().map(|node| node.own).collect();
        for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[index];
            totals[node.parent].add(&total);
        }
        let is_wide = |total| Measure::ALL.iter().any(|measure| measure.of(total) > measure.of(&totals[0]) / parts);
        let (mut kept, mut new_indices) = (Vec::new(), vec![0; totals.len()]);
        for (index, node) in tree.nodes.iter().enumerate().filter(|(index, _)| is_wide(&totals[*index])) {
            let function = *self.function_indices.entry(node.function).or_insert_with(|| {
                let function = &functions.all[node.function];
                self.functions.push((function.name.clone(), function.file.clone(), function.is_interpreted));
                self.functions.len() - 1
            });
            new_indices[index] = kept.len();
            kept.push((new_indices[node.parent], function, Measure::ALL.map(|each| each.of(&totals[index])).into()));
        }
        kept
    }

    fn add_process(&mut self, process: &Featured, parts: u64, functions: &Functions) {
        for (memory, tree) in &process.regions {
            let region = memory.region.name();
            let caption = |measure: Measure| {
                let time =
                    if measure == Measure::Peak { format!(", {}", seconds(memory.peak_micros)) } else { "".into() };
                let caveat = if measure.is_known(&process.profile.gaps) { "" } else { " (incomplete)" };
                Some(format!("{region} of {}: {}{time}{caveat}", process.title, measure.title()))
            };
            let (captions, nodes) = (Measure::ALL.map(caption).into(), self.nodes(tree, parts, functions));
            self.graphs.push(Graph { process: process.index.to_string(), region, captions, nodes });
        }
    }

    /// Only counts add up: peaks and ends come at different times, and a forked child shares its parent's blocks.
    fn add_all(&mut self, profiles: &[Profile], functions: &mut Functions) {
        let caveat = if profiles.iter().all(|profile| profile.gaps.is_complete()) { "" } else { " (incomplete)" };
        for region in REGIONS {
            let mut tree = Tree::new();
            for profile in profiles.iter().filter(|profile| !profile.stacks_in(region).is_empty()) {
                let name = Location { function: Some(program(profile.trace)), ..Location::default() };
                let top = tree.child(0, functions.index_of(&name));
                functions.add(&mut tree, top, profile, region);
            }
            for node in &mut tree.nodes {
                (node.own.peak_bytes, node.own.live_bytes) = (0, 0);
            }
            let caption = |measure: Measure| match measure {
                Measure::Peak | Measure::Live => None,
                _ => Some(format!("{} of all processes: {}{caveat}", region.name(), measure.title())),
            };
            let (captions, nodes) = (Measure::ALL.map(caption).into(), self.nodes(&tree, FINE_PARTS, functions));
            self.graphs.push(Graph { process: ALL_PROCESSES.into(), region: region.name(), captions, nodes });
        }
    }
}

pub fn section(profiles: &[Profile], featured: &[Featured], functions: &mut Functions) -> Option<Markup> {
    let mut data = Data::default();
    for (rank, process) in featured.iter().enumerate() {
        data.add_process(process, if rank < FINE_PROCESSES { FINE_PARTS } else { COARSE_PARTS }, functions);
    }
    let has_several = profiles.iter().filter(|profile| !profile.memory.is_empty()).count() > 1;
    if has_several {
        data.add_all(profiles, functions);
    }
    data.graphs.retain(|graph| !graph.nodes.is_empty());
    if data.graphs.is_empty() {
        return None;
    }
    // With no `<` in it, nothing in a name can end the element.
    let json = serde_json::to_string(&data).ok()?.replace('<', "\\u003c");
    let has_graph = |process: &str| data.graphs.iter().any(|graph| graph.process == process);
    let mut regions = REGIONS.map(|region| region.name()).to_vec();
    regions.retain(|region| data.graphs.iter().any(|graph| graph.region == *region));
    Some(html! {
        noscript { p { "The flame graph needs JavaScript." } }
        .card.scripted {
            .controls {
                select #flame-process autocomplete="off" aria-label="Process" hidden[!has_several] {
                    @for process in featured.iter().filter(|each| has_graph(&each.index.to_string())) {
                        option value=(process.index) { (process.title) }
                    }
                    @if has_graph(ALL_PROCESSES) { option value=(ALL_PROCESSES) { "All processes" } }
                }
                @if regions.len() > 1 { @for region in regions { button data-region=(region) { (region) } } }
            }
            .controls role="group" aria-label="What the widths show" {
                @for (index, measure) in Measure::ALL.iter().enumerate() {
                    button data-measure=(index) data-bytes[measure.is_bytes()] { (measure.title()) }
                }
            }
            .controls {
                input #flame-search type="search" autocomplete="off" placeholder="Highlight functions" aria-label="Highlight functions";
                button #flame-reset { "Reset zoom" }
            }
            h3 #flame-caption {}
            p #flame-matches .muted role="status" {}
            div { #flame role="group" aria-labelledby="flame-caption" {} p #flame-status {} }
            p.muted { "Click a frame or press Enter to zoom. The arrow keys move, and Escape resets." }
            script #flame-data type="application/json" { (PreEscaped(json)) }
        }
    })
}
