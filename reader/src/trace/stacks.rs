//! A trace's stack definitions, by id.

use cutrace_format::StackId;
use cutrace_format::record::Frame;

/// The vector may have this many places for each definition, so a damaged id cannot claim gigabytes.
const PLACES_PER_STACK: usize = 4;
const SPARE_PLACES: usize = 1024;

/// A [`Frame`] and its caller, flattened into half the room.
#[derive(Debug, Clone, Copy, Default)]
struct Node {
    address: u64,
    caller: StackId,
    module: u16,
    is_defined: bool,
}

impl Node {
    fn frame(&self) -> Frame {
        Frame { module: self.module, address: self.address }
    }
}

/// The library counts ids up from 1 and a compiler has a million, so they index a vector.
#[derive(Debug, Default)]
pub(super) struct Stacks {
    dense: Vec<Node>,
    /// Ids far past the rest, such as a forked child's, which go on from its parent's.
    sparse: foldhash::HashMap<StackId, Node>,
    definitions: usize,
}

impl Stacks {
    pub fn define(&mut self, id: StackId, caller: StackId, Frame { module, address }: Frame) {
        let (place, node) = (id as usize, Node { address, caller, module, is_defined: true });
        self.definitions += 1;
        if place < SPARE_PLACES + PLACES_PER_STACK * self.definitions {
            self.dense.resize(self.dense.len().max(place + 1), Node::default());
            self.dense[place] = node;
        } else {
            self.sparse.insert(id, node);
        }
    }

    /// A stack's caller and innermost frame.
    pub fn get(&self, id: StackId) -> Option<(StackId, Frame)> {
        let node = self.dense.get(id as usize).filter(|node| node.is_defined).or_else(|| self.sparse.get(&id))?;
        Some((node.caller, node.frame()))
    }

    /// The ids below this are nearly all in use.
    pub fn dense_ids(&self) -> usize {
        self.dense.len()
    }

    pub fn innermost_frames(&self) -> impl Iterator<Item = Frame> + '_ {
        self.dense.iter().filter(|node| node.is_defined).chain(self.sparse.values()).map(Node::frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_found_in_any_order_and_far_ones_take_no_room() {
        let frame = |id| Frame { module: 2, address: u64::from(id) << 20 };
        let ids: Vec<_> = [StackId::MAX, 5001, 1 << 22].into_iter().chain((2..=6000).step_by(2)).chain([7]).collect();
        let mut stacks = Stacks::default();
        ids.iter().for_each(|&id| stacks.define(id, id - 1, frame(id)));
        ids.iter().for_each(|&id| assert_eq!(stacks.get(id), Some((id - 1, frame(id)))));
        assert_eq!([0, 3, 6001].map(|id| stacks.get(id)), [None; 3]);
        assert_eq!((stacks.innermost_frames().count(), stacks.dense.len(), stacks.sparse.len()), (ids.len(), 6001, 3));
    }
}
