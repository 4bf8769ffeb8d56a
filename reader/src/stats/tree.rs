//! Allocation stacks merged by the names of their functions.

use cutrace_format::finding::Region;
use cutrace_format::record::Frame;
use foldhash::HashMap;

use super::{Profile, Usage};
use crate::names::program;
use crate::symbols::{Location, Symbolizer};

/// A function, as called from one chain of callers.
pub(crate) struct Node {
    pub parent: usize,
    /// A place in [`CallTree::names`].
    pub name: usize,
    /// Of the stacks that end here.
    pub own: Usage,
}

/// Node 0 is the root, and every other node comes after its parent.
pub(crate) struct CallTree {
    pub names: Vec<String>,
    pub nodes: Vec<Node>,
    name_places: HashMap<String, usize>,
    children: HashMap<(usize, usize), usize>,
}

impl CallTree {
    pub fn new() -> Self {
        let root = Node { parent: 0, name: 0, own: Usage::default() };
        Self {
            names: vec!["all".into()],
            nodes: vec![root],
            name_places: HashMap::default(),
            children: HashMap::default(),
        }
    }

    /// One kind of memory, with each process under its program's name.
    pub fn of_programs(profiles: &[Profile], region: Region, symbols: &Symbolizer) -> Self {
        let mut tree = Self::new();
        for profile in profiles {
            let mut name = program(profile.trace);
            if !profile.gaps.is_complete() {
                name += " (incomplete)";
            }
            let name = tree.intern(name);
            let top = tree.child(0, name);
            tree.add(top, profile, region, symbols, |location| Some(location.label()));
        }
        tree
    }

    /// Adds a process's stacks below `top`, with `name` naming the functions to keep.
    pub fn add(
        &mut self,
        top: usize,
        profile: &Profile,
        region: Region,
        symbols: &Symbolizer,
        name: impl Fn(&Location) -> Option<String>,
    ) {
        let mut named: HashMap<Frame, Vec<usize>> = HashMap::default();
        for (stack, usage) in profile.memory.iter().filter(|each| each.region == region).flat_map(|each| &each.stacks) {
            let mut node = top;
            for frame in profile.trace.frames(*stack).collect::<Vec<_>>().into_iter().rev() {
                let outermost_first = || {
                    symbols
                        .frame(profile.trace, frame)
                        .iter()
                        .rev()
                        .filter_map(&name)
                        .map(|name| self.intern(name))
                        .collect()
                };
                for function in named.entry(frame).or_insert_with(outermost_first) {
                    node = self.child(node, *function);
                }
            }
            self.nodes[node].own.add(usage);
        }
    }

    fn intern(&mut self, name: String) -> usize {
        *self.name_places.entry(name).or_insert_with_key(|name| {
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
