//! Reachability among blocks.
//!
//! Pointers lead anywhere, so what following one needs is kept in small arrays beside the nodes, which a large
//! heap would not fit into the cache.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::finding::Region;

use crate::arch::PAGE;
use crate::sys::table::Table;

/// One of the two below, or for a lost block the index of the lost one that holds it.
type State = u32;
const UNREACHED: State = u32::MAX;
const REACHED: State = u32::MAX - 1;

#[derive(Debug, Clone)]
pub struct Node {
    pub range: Range<usize>,
    pub region: Region,
    pub stack: StackId,
    /// The CUDA driver allocated it.
    pub is_drivers: bool,
}

impl Node {
    pub fn new(range: Range<usize>, region: Region, stack: StackId) -> Self {
        Self { range, region, stack, is_drivers: false }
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

fn page_key(address: usize) -> u64 {
    (address / PAGE) as u64 + 1
}

fn page_offset(address: usize) -> u16 {
    (address % PAGE) as u16
}

pub struct Graph {
    /// In address order.
    nodes: Vec<Node>,
    states: Vec<State>,
    /// Where in its page each node starts.
    offsets: Vec<u16>,
    /// The first node that starts in each page, and how many do.
    by_page: Table<(u32, u32)>,
    pending: Vec<usize>,
}

impl Graph {
    pub fn new(mut nodes: Vec<Node>) -> Self {
        nodes.sort_unstable_by_key(|node| node.range.start);
        let (mut by_page, mut first) = (Table::new(), 0);
        for page in nodes.chunk_by(|one, next| page_key(one.range.start) == page_key(next.range.start)) {
            by_page.insert(page_key(page[0].range.start), (first, page.len() as u32));
            first += page.len() as u32;
        }
        let offsets = nodes.iter().map(|node| page_offset(node.range.start)).collect();
        Self { states: vec![UNREACHED; nodes.len()], nodes, offsets, by_page, pending: Vec::new() }
    }

    /// No word outside this points to a block.
    pub fn extent(&self) -> Range<usize> {
        let ends = self.nodes.first().zip(self.nodes.last());
        ends.map_or(0..0, |(first, last)| first.range.start..last.range.end + 1)
    }

    /// The block that `word` points into, or just past.
    fn node_at(&self, word: usize) -> Option<usize> {
        // Most words are small numbers or text.
        if word < self.nodes.first()?.range.start || word > self.nodes.last()?.range.end {
            return None;
        }
        let after = match self.by_page.get(page_key(word)) {
            Some(&(first, count)) => {
                let (first, count) = (first as usize, count as usize);
                match self.offsets[first..first + count].binary_search(&page_offset(word)) {
                    Ok(exact) => return Some(first + exact),
                    Err(later) => first + later,
                }
            }
            None => self.nodes.partition_point(|node| node.range.start <= word),
        };
        after.checked_sub(1).filter(|index| word <= self.nodes[*index].range.end)
    }

    /// The unreached block that `word` keeps. The driver knows all CUDA blocks, so its words keep none of those.
    fn kept_by(&self, word: usize, is_drivers: bool) -> Option<usize> {
        let index = self.node_at(word)?;
        let counts = !is_drivers || self.nodes[index].region == Region::Heap;
        (counts && self.states[index] == UNREACHED).then_some(index)
    }

    pub fn reach(&mut self, word: usize) {
        self.reach_from(word, false);
    }

    pub fn reach_from(&mut self, word: usize, is_drivers: bool) {
        if let Some(index) = self.kept_by(word, is_drivers) {
            self.mark_reached(index);
        }
    }

    pub fn keep(&mut self, mut is_root: impl FnMut(&mut Node) -> bool) {
        for index in 0..self.nodes.len() {
            if is_root(&mut self.nodes[index]) {
                self.reach(self.nodes[index].range.start);
            }
        }
    }

    /// Visits the unreached blocks that this one keeps.
    fn follow(&mut self, index: usize, scan: &mut Scanner, mut visit: impl FnMut(&mut Self, usize)) {
        let Node { range, region, is_drivers, .. } = self.nodes[index].clone();
        if region != Region::Device {
            scan(range, &mut |word| {
                if let Some(kept) = self.kept_by(word, is_drivers) {
                    visit(self, kept);
                }
            });
        }
    }

    fn mark_reached(&mut self, index: usize) {
        self.states[index] = REACHED;
        self.pending.push(index);
    }

    /// The lost block that holds this lost one, through any others. Those then name it directly, so that a long
    /// list is followed once.
    fn top_of(&mut self, index: usize) -> usize {
        let mut top = index;
        while self.states[top] != UNREACHED {
            top = self.states[top] as usize;
        }
        let mut on_the_way = index;
        while on_the_way != top {
            on_the_way = std::mem::replace(&mut self.states[on_the_way], top as State) as usize;
        }
        top
    }

    fn follow_all(&mut self, scan: &mut Scanner) {
        while let Some(index) = self.pending.pop() {
            self.follow(index, scan, Self::mark_reached);
        }
    }

    /// The starts of the lost blocks, in order.
    pub fn unreached(mut self, scan: &mut Scanner) -> Vec<usize> {
        self.follow_all(scan);
        let lost = self.nodes.iter().zip(&self.states).filter(|(_, state)| **state != REACHED);
        lost.map(|(node, _)| node.range.start).collect()
    }

    /// A lost list or tree is one leak, of the block at its top.
    pub fn lost(mut self, scan: &mut Scanner) -> Vec<Leak> {
        self.follow_all(scan);
        // In address order, each is read once. A pointer that would close a cycle holds nothing.
        for holder in 0..self.nodes.len() {
            if self.states[holder] != REACHED {
                self.follow(holder, scan, |graph, held| {
                    if graph.top_of(holder) != held {
                        graph.states[held] = holder as State;
                    }
                });
            }
        }
        let stacks: Vec<_> = self.nodes.iter().map(|node| node.stack).collect();
        let mut leaks = BTreeMap::new();
        for index in (0..self.nodes.len()).rev() {
            if self.states[index] == REACHED {
                continue;
            }
            let top = self.top_of(index);
            let new_leak = || Leak { example: self.nodes[top].clone(), direct: (0, 0), indirect: (0, 0) };
            let leak = leaks.entry(stacks[top]).or_insert_with(new_leak);
            let (blocks, bytes) = if top == index { &mut leak.direct } else { &mut leak.indirect };
            *blocks += 1;
            *bytes += self.nodes[index].range.len() as u64;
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
    fn a_block_is_found_from_any_page_that_it_reaches() {
        let ranges = [100..3 * PAGE + 8, 3 * PAGE + 64..3 * PAGE + 80];
        let graph = Graph::new(ranges.map(|range| Node::new(range, Region::Heap, 1)).into());
        let words = [0, 100, 2 * PAGE, 3 * PAGE + 4, 3 * PAGE + 9, 3 * PAGE + 64];
        assert_eq!(words.map(|word| graph.node_at(word)), [None, Some(0), Some(0), Some(0), None, Some(1)]);
    }

    #[test]
    fn a_lost_cycle_is_one_leak() {
        assert_eq!(lost(3, &[(1, 2), (2, 3), (3, 1)], 0), [(1, 1, 2)]);
    }
}
