//! Allocation stacks merged by function, without the library frames that only connect the user's.

use cutrace_format::finding::Region;
use cutrace_format::record::Frame;
use foldhash::HashMap;

use crate::stats::{Profile, Usage};
use crate::symbols::{Location, Symbolizer};
use crate::text::{file_name, printable};

/// Its texts are printable.
#[derive(Default)]
pub struct Function {
    pub name: String,
    /// The name of its source file, or else of its binary.
    pub file: String,
    pub is_interpreted: bool,
    is_users: bool,
    /// It allocates for its callers, as `xmalloc` does.
    is_wrapper: bool,
    /// It is one of the several that CPython puts between an `import` and the module.
    is_importer: bool,
}

/// The functions of all the page's trees.
pub struct Functions<'a> {
    /// The first stands for every tree's root.
    pub all: Vec<Function>,
    /// By name and by the path of the file, since each script has a `<module>`.
    indices: HashMap<(String, Option<String>), usize>,
    symbols: &'a Symbolizer,
}

/// A function, as called from one chain of callers.
pub struct Node {
    pub parent: usize,
    pub function: usize,
    /// Of the stacks that end here.
    pub own: Usage,
}

/// A function and a line in it.
pub type Line = (usize, Option<u32>);

/// Node 0 is the root, and every other node comes after its parent.
pub struct Tree {
    pub nodes: Vec<Node>,
    /// What each line holds: a stack counts for its innermost line that is the user's and no wrapper's.
    pub holders: HashMap<Line, Usage>,
    children: HashMap<(usize, usize), usize>,
}

impl Tree {
    pub fn new() -> Self {
        let root = Node { parent: 0, function: 0, own: Usage::default() };
        Self { nodes: vec![root], holders: HashMap::default(), children: HashMap::default() }
    }

    pub fn child(&mut self, parent: usize, function: usize) -> usize {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.nodes.push(Node { parent, function, own: Usage::default() });
            self.nodes.len() - 1
        })
    }

    /// What the stacks that pass through a function add up to. A recursive one counts once.
    pub fn through(&self, function: usize) -> Usage {
        let (mut total, mut is_under) = (Usage::default(), vec![false; self.nodes.len()]);
        for (index, node) in self.nodes.iter().enumerate() {
            is_under[index] = node.function == function || is_under[node.parent];
            if is_under[index] {
                total.add(&node.own);
            }
        }
        total
    }
}

impl<'a> Functions<'a> {
    pub fn new(symbols: &'a Symbolizer) -> Self {
        Self { all: vec![Function { name: "all".into(), ..Function::default() }], indices: HashMap::default(), symbols }
    }

    pub fn index_of(&mut self, location: &Location) -> usize {
        let path = location.file.as_ref().or(location.module.as_ref());
        *self.indices.entry((location.label(), path.cloned())).or_insert_with_key(|(name, _)| {
            self.all.push(Function {
                name: printable(name).into(),
                file: printable(path.map_or("", |path| file_name(path))).into(),
                is_interpreted: location.language().is_some(),
                is_users: location.is_users() && name != "_start",
                is_wrapper: location.is_named_as_allocator(),
                is_importer: path.is_some_and(|path| path.starts_with("<frozen importlib")),
            });
            self.all.len() - 1
        })
    }

    /// Adds one process's stacks to a tree, under the node `top`.
    pub fn add(&mut self, tree: &mut Tree, top: usize, profile: &Profile, region: Region) {
        let mut by_frame: HashMap<Frame, Vec<Line>> = HashMap::default();
        let mut lines = Vec::new();
        for (stack, usage) in profile.stacks_in(region) {
            lines.clear();
            for frame in profile.trace.frames(*stack) {
                lines.extend_from_slice(by_frame.entry(frame).or_insert_with(|| {
                    let locations = self.symbols.frame(profile.trace, frame);
                    locations.iter().map(|location| (self.index_of(location), location.line)).collect()
                }));
            }
            self.drop_connections(&mut lines);
            let node = lines.iter().rev().fold(top, |parent, (function, _)| tree.child(parent, *function));
            tree.nodes[node].own.add(usage);
            tree.holders.entry(self.holder(&lines)).or_default().add(usage);
        }
    }

    /// Library frames say how memory was asked for only inside the innermost of the user's frames, and an
    /// interpreter's only inside the innermost line that it runs.
    fn drop_connections(&self, innermost_first: &mut Vec<Line>) {
        let (mut is_past_user, mut is_past_script) = (false, false);
        innermost_first.retain(|(function, _)| {
            let function = &self.all[*function];
            is_past_user |= function.is_users;
            is_past_script |= function.is_interpreted;
            let is_telling = if function.is_interpreted { !function.is_importer } else { !is_past_script };
            function.is_users || !is_past_user && is_telling
        });
    }

    fn holder(&self, innermost_first: &[Line]) -> Line {
        let find = |is_it: fn(&Function) -> bool| innermost_first.iter().find(|line| is_it(&self.all[line.0]));
        let holder = find(|function| function.is_users && !function.is_wrapper)
            .or_else(|| find(|function| function.is_interpreted))
            .or_else(|| find(|function| !function.is_wrapper));
        holder.or(innermost_first.first()).copied().unwrap_or_default()
    }
}
