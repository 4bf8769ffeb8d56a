//! Allocation stacks merged by the names of their functions.

use cutrace_format::StackId;
use cutrace_format::finding::Region;
use cutrace_format::record::Frame;
use foldhash::HashMap;

use super::{Measure, Profile, Usage};
use crate::names::program;
use crate::symbols::{Location, Symbolizer};
use crate::text::file_name;
use crate::trace::Trace;

/// A function, as called from one chain of callers.
pub(crate) struct Node {
    pub parent: usize,
    /// An index into [`CallTree::names`].
    pub name: usize,
    /// Of the stacks that end here.
    pub own: Usage,
}

/// Node 0 is the root, and every other node comes after its parent.
pub(crate) struct CallTree {
    pub names: Vec<String>,
    pub nodes: Vec<Node>,
    name_indices: HashMap<String, usize>,
    children: HashMap<(usize, usize), usize>,
}

/// A Python frame has its line too, or a script would be one `<module>`.
fn name_of(location: &Location) -> String {
    match (&location.file, location.line) {
        (Some(file), Some(line)) if location.is_python() => {
            format!("{} ({}:{line})", location.label(), file_name(file))
        }
        _ => location.label(),
    }
}

impl CallTree {
    /// The stacks of one kind of memory that count by this measure, with each process under its program's name.
    pub fn for_measure(profiles: &[Profile], region: Region, measure: Measure, symbols: &Symbolizer) -> Self {
        let mut tree = Self {
            names: vec!["all".into()],
            nodes: vec![Node { parent: 0, name: 0, own: Usage::default() }],
            name_indices: HashMap::default(),
            children: HashMap::default(),
        };
        for profile in profiles {
            let caveat = if measure.is_known(&profile.gaps) { "" } else { " (incomplete)" };
            let name = tree.intern(program(profile.trace) + caveat);
            let top = tree.child(0, name);
            let stacks = profile.stacks_in(region).iter();
            let wanted = stacks.filter(|(_, usage)| measure.of(usage) > 0);
            tree.add(top, profile.trace, wanted, symbols);
        }
        tree
    }

    fn add<'a>(
        &mut self,
        top: usize,
        trace: &Trace,
        stacks: impl Iterator<Item = &'a (StackId, Usage)>,
        symbols: &Symbolizer,
    ) {
        // Each frame's names, outermost first.
        let mut names: HashMap<Frame, Vec<usize>> = HashMap::default();
        for (stack, usage) in stacks {
            let frames: Vec<_> = trace.frames(*stack).collect();
            let mut node = top;
            for frame in frames.into_iter().rev() {
                let functions = names.entry(frame).or_insert_with(|| {
                    let locations = symbols.frame(trace, frame);
                    locations.iter().rev().map(|location| self.intern(name_of(location))).collect()
                });
                for function in functions {
                    node = self.child(node, *function);
                }
            }
            self.nodes[node].own.add(usage);
        }
    }

    fn intern(&mut self, name: String) -> usize {
        *self.name_indices.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() - 1
        })
    }

    fn child(&mut self, parent: usize, name: usize) -> usize {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node { parent, name, own: Usage::default() });
            self.nodes.len() - 1
        })
    }

    /// The names from a node up to the root, which is left out.
    pub fn path(&self, node: usize) -> Vec<&str> {
        let nodes = std::iter::successors(Some(node), |node| Some(self.nodes[*node].parent));
        nodes.take_while(|node| *node != 0).map(|node| self.names[self.nodes[node].name].as_str()).collect()
    }
}
