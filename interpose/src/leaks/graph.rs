//! Reachability among blocks.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::finding::Region;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Unreached,
    Reached,
    /// Lost, and pointed to only by the lost block at this index.
    HeldBy(usize),
}

#[derive(Debug, Clone)]
pub struct Node {
    pub range: Range<usize>,
    pub region: Region,
    pub stack: StackId,
    /// The CUDA driver allocated it.
    pub is_drivers: bool,
    state: State,
}

impl Node {
    pub fn new(range: Range<usize>, region: Region, stack: StackId) -> Self {
        Self { range, region, stack, is_drivers: false, state: State::Unreached }
    }
}

/// The lost blocks of one allocation stack, and those that only they point to: blocks and bytes.
#[derive(Debug)]
pub struct Leak {
    pub example: Node,
    pub direct: (u64, u64),
    pub indirect: (u64, u64),
}

/// Calls the visitor with each word of a block.
pub type Scanner<'a> = dyn FnMut(Range<usize>, &mut dyn FnMut(usize)) + 'a;

pub struct Graph {
    /// In address order.
    nodes: Vec<Node>,
    /// The nodes' starts again, packed so that a search stays in the cache.
    starts: Vec<usize>,
    pending: Vec<usize>,
}

impl Graph {
    pub fn new(mut nodes: Vec<Node>) -> Self {
        nodes.sort_unstable_by_key(|node| node.range.start);
        Self { starts: nodes.iter().map(|node| node.range.start).collect(), nodes, pending: Vec::new() }
    }

    /// Marks the block that `word` points into, or just past. The driver knows all CUDA blocks, so its words keep none.
    fn mark(&mut self, word: usize, is_drivers: bool, state: State) {
        let Some(index) = self.starts.partition_point(|start| *start <= word).checked_sub(1) else { return };
        let node = &mut self.nodes[index];
        let counts = !is_drivers || node.region == Region::Heap;
        if counts && word <= node.range.end && node.state == State::Unreached && state != State::HeldBy(index) {
            node.state = state;
            self.pending.push(index);
        }
    }

    pub fn reach(&mut self, word: usize) {
        self.reach_from(word, false);
    }

    pub fn reach_from(&mut self, word: usize, is_drivers: bool) {
        self.mark(word, is_drivers, State::Reached);
    }

    pub fn keep(&mut self, mut is_root: impl FnMut(&mut Node) -> bool) {
        let roots: Vec<_> =
            self.nodes.iter_mut().filter_map(|node| is_root(node).then_some(node.range.start)).collect();
        roots.into_iter().for_each(|start| self.reach(start));
    }

    fn spread(&mut self, state: State, scan: &mut Scanner) {
        while let Some(index) = self.pending.pop() {
            let Node { range, region, is_drivers, .. } = self.nodes[index].clone();
            if region != Region::Device {
                scan(range, &mut |word| self.mark(word, is_drivers, state));
            }
        }
    }

    /// The lost block that holds this one, through any others. Those then name it directly, so that a long list
    /// is followed once.
    fn top_of(&mut self, index: usize) -> usize {
        let mut top = index;
        while let State::HeldBy(holder) = self.nodes[top].state {
            top = holder;
        }
        let mut on_the_way = index;
        while let State::HeldBy(holder) = self.nodes[on_the_way].state {
            self.nodes[on_the_way].state = State::HeldBy(top);
            on_the_way = holder;
        }
        top
    }

    /// A lost list or tree is one leak, of the block at its top.
    pub fn lost(mut self, scan: &mut Scanner) -> Vec<Leak> {
        self.spread(State::Reached, scan);
        for index in 0..self.nodes.len() {
            if self.nodes[index].state == State::Unreached {
                self.pending.push(index);
                self.spread(State::HeldBy(index), scan);
            }
        }
        let mut leaks = BTreeMap::new();
        for index in (0..self.nodes.len()).rev() {
            if self.nodes[index].state == State::Reached {
                continue;
            }
            let top = self.top_of(index);
            let example = &self.nodes[top];
            let leak = leaks.entry(example.stack).or_insert_with(|| Leak {
                example: example.clone(),
                direct: (0, 0),
                indirect: (0, 0),
            });
            let (blocks, bytes) = if top == index { &mut leak.direct } else { &mut leak.indirect };
            (*blocks, *bytes) = (*blocks + 1, *bytes + self.nodes[index].range.len() as u64);
        }
        leaks.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Block `n` lies at `100 * n`, has ten bytes and has stack `n`.
    fn lost(count: usize, edges: &[(usize, usize)], root: usize) -> Vec<(StackId, u64, u64)> {
        let mut graph =
            Graph::new((1..=count).map(|n| Node::new(100 * n..100 * n + 10, Region::Heap, n as StackId)).collect());
        graph.reach(root);
        let mut scan = |range: Range<usize>, visit: &mut dyn FnMut(usize)| {
            edges.iter().filter(|(from, _)| 100 * from == range.start).for_each(|(_, to)| visit(100 * to + 3));
        };
        graph.lost(&mut scan).into_iter().map(|leak| (leak.example.stack, leak.direct.0, leak.indirect.0)).collect()
    }

    #[test]
    fn interior_pointers_keep_blocks_and_what_they_point_to() {
        assert_eq!(lost(3, &[(1, 3)], 105), [(2, 1, 0)]);
    }

    #[test]
    fn a_lost_list_is_one_leak_whichever_way_it_runs() {
        assert_eq!(lost(3, &[(1, 2), (2, 3)], 0), [(1, 1, 2)]);
        assert_eq!(lost(3, &[(3, 2), (2, 1)], 0), [(3, 1, 2)]);
    }

    #[test]
    fn a_lost_cycle_is_one_leak() {
        assert_eq!(lost(3, &[(1, 2), (2, 3), (3, 1)], 0), [(1, 1, 2)]);
    }
}
