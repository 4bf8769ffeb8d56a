//! The flame graph's data and controls; `flame.js` draws it.

use std::collections::HashMap;

use maud::{Markup, PreEscaped, html};
use serde::Serialize;

use crate::stats::{CallTree, Measure, Profile, REGIONS};
use crate::symbols::Symbolizer;

/// Frames under this share of the whole are left out, which bounds the page's size.
const SMALLEST_SHARE: u64 = 1000;

#[derive(Default, Serialize)]
struct Data {
    names: Vec<String>,
    graphs: Vec<Graph>,
}

#[derive(Serialize)]
struct Graph {
    #[serde(skip)]
    title: String,
    in_bytes: bool,
    /// Each node's parent, name and value with its callees'.
    nodes: Vec<(usize, usize, u64)>,
}

pub fn section(profiles: &[Profile], symbols: &Symbolizer) -> Option<Markup> {
    let (mut data, mut name_indices) = (Data::default(), HashMap::new());
    for region in REGIONS {
        let tree = CallTree::of_programs(profiles, region, symbols);
        for measure in Measure::ALL {
            let mut nodes = wide_nodes(&tree, measure);
            for (_, name, _) in &mut nodes {
                *name = *name_indices.entry(tree.names[*name].clone()).or_insert_with_key(|name| {
                    data.names.push(name.clone());
                    data.names.len() - 1
                });
            }
            let title = format!("{}: {}", region.name(), measure.title());
            if !nodes.is_empty() {
                data.graphs.push(Graph { title, in_bytes: measure.is_bytes(), nodes });
            }
        }
    }
    // With no `<` in it, nothing in a name can end the element.
    let json = serde_json::to_string(&data).ok()?.replace('<', "\\u003c");
    if data.graphs.is_empty() {
        return None;
    }
    Some(html! {
        .card {
            .controls {
                select #flame-choice aria-label="What the widths show" {
                    @for graph in &data.graphs { option { (graph.title) } }
                }
                input #flame-search type="search" placeholder="Highlight functions" aria-label="Highlight functions";
            }
            p #flame-status .muted { "The flame graph needs JavaScript." }
            #flame {}
            script #flame-data type="application/json" { (PreEscaped(json)) }
        }
    })
}

fn wide_nodes(tree: &CallTree, measure: Measure) -> Vec<(usize, usize, u64)> {
    let mut totals: Vec<_> = tree.nodes.iter().map(|node| measure.of(&node.own)).collect();
    for (index, node) in tree.nodes.iter().enumerate().skip(1).rev() {
        totals[node.parent] = totals[node.parent].saturating_add(totals[index]);
    }
    let (mut kept, mut new_indices) = (Vec::new(), vec![0; totals.len()]);
    for (index, node) in tree.nodes.iter().enumerate().filter(|(index, _)| totals[*index] > totals[0] / SMALLEST_SHARE)
    {
        new_indices[index] = kept.len();
        kept.push((new_indices[node.parent], node.name, totals[index]));
    }
    kept
}
