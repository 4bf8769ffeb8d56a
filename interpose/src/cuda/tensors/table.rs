//! The live tensors by address, and the ones freed lately.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::finding::{Object, Region};
use cutrace_format::fit::Bounds;

use crate::cuda::host::frames;

/// The host runs ahead of the device, so a kernel's tensors may be long gone when its report arrives.
const REMEMBERED: usize = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tensor {
    pub start: u64,
    /// As the pool has rounded it.
    pub size: u64,
    pub device: u16,
    pub allocated: StackId,
    /// By the state's clock.
    pub born: u64,
    pub died: Option<u64>,
}

impl Tensor {
    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end()).contains(&address)
    }

    pub fn bounds(&self) -> Bounds {
        Bounds { start: self.start, size: self.size, freed: false }
    }

    pub fn object(&self) -> Object {
        let allocated = frames(self.allocated);
        Object { region: Region::Device, start: self.start, size: self.size, allocated, ..Object::default() }
    }
}

/// An announcement cannot be true together with the earlier ones.
#[derive(Debug, PartialEq, Eq)]
pub struct Contradiction;

pub struct TensorTable {
    live: BTreeMap<u64, Tensor>,
    /// Oldest first.
    freed: VecDeque<Tensor>,
    /// When the last tensor that has been forgotten died.
    forgotten_until: u64,
    /// The stacks at which the pool has got memory, and those of them that the trace has yet to name.
    pool_stacks: BTreeSet<StackId>,
    unannounced_stacks: Vec<StackId>,
    /// Where tensors were allocated during a graph's capture. A graph goes on using such memory after the tensor
    /// is freed, and `torch.compile` makes new tensors there without telling the pool.
    captured: BTreeMap<u64, u64>,
    has_had_tensors: bool,
    is_contradicted: bool,
}

impl TensorTable {
    pub const fn new() -> Self {
        Self {
            live: BTreeMap::new(),
            freed: VecDeque::new(),
            forgotten_until: 0,
            pool_stacks: BTreeSet::new(),
            unannounced_stacks: Vec::new(),
            captured: BTreeMap::new(),
            has_had_tensors: false,
            is_contradicted: false,
        }
    }

    pub fn is_trusted(&self) -> bool {
        !self.is_contradicted
    }

    /// Whether the tensors, and not the segments, say what the program holds.
    pub fn is_following(&self) -> bool {
        self.has_had_tensors && self.is_trusted()
    }

    pub fn is_pool_stack(&self, stack: StackId) -> bool {
        self.pool_stacks.contains(&stack)
    }

    pub fn take_unannounced_stacks(&mut self) -> Vec<StackId> {
        std::mem::take(&mut self.unannounced_stacks)
    }

    /// What was known of this memory has gone with its last owner, perhaps in a reset.
    pub fn add_segment(&mut self, memory: Range<u64>, stack: StackId) {
        if self.pool_stacks.insert(stack) {
            self.unannounced_stacks.push(stack);
        }
        self.live.extract_if(memory.clone(), |_, _| true).for_each(drop);
        self.captured.extract_if(memory, |_, _| true).for_each(drop);
    }

    pub fn has_captured(&self, segment: Range<u64>) -> bool {
        self.captured.range(..segment.end).next_back().is_some_and(|(_, end)| *end > segment.start)
    }

    pub fn insert(&mut self, tensor: Tensor, is_captured: bool) -> Result<(), Contradiction> {
        if self.live.range(..tensor.end()).next_back().is_some_and(|(_, other)| other.end() > tensor.start) {
            return Err(self.give_up());
        }
        if is_captured {
            // The ranges stay disjoint, so that the one before an address is the only one that can reach it.
            let reaching = self.captured.range(..tensor.start).next_back().filter(|(_, end)| **end > tensor.start);
            let start = reaching.map_or(tensor.start, |(start, _)| *start);
            let merged = self.captured.extract_if(start..tensor.end(), |_, _| true);
            let end = merged.map(|(_, end)| end).fold(tensor.end(), u64::max);
            self.captured.insert(start, end);
        }
        self.live.insert(tensor.start, tensor);
        self.has_had_tensors = true;
        Ok(())
    }

    /// `None` for memory that was never taken for a tensor.
    pub fn remove(&mut self, start: u64, size: u64, clock: u64) -> Option<Result<(), Contradiction>> {
        let tensor = self.live_at(start)?;
        if (tensor.start, tensor.size) != (start, size) {
            return Some(Err(self.give_up()));
        }
        self.live.remove(&start);
        if self.freed.len() == REMEMBERED {
            self.forgotten_until = self.freed.pop_front().and_then(|oldest| oldest.died).unwrap_or(clock);
        }
        self.freed.push_back(Tensor { died: Some(clock), ..tensor });
        Some(Ok(()))
    }

    fn give_up(&mut self) -> Contradiction {
        self.is_contradicted = true;
        self.live.clear();
        self.freed.clear();
        Contradiction
    }

    #[inline]
    pub fn live_at(&self, address: u64) -> Option<Tensor> {
        self.live.range(..=address).next_back().map(|(_, tensor)| *tensor).filter(|tensor| tensor.holds(address))
    }

    pub fn live(&self) -> impl Iterator<Item = &Tensor> {
        self.live.values()
    }

    /// The tensors that have held `address` at `clock` or later, oldest first. `None` if some may be forgotten.
    pub fn holders_since(&self, address: u64, clock: u64) -> Option<impl Iterator<Item = Tensor>> {
        let freed = self.freed.iter().filter(move |tensor| tensor.holds(address) && tensor.died > Some(clock));
        (self.forgotten_until < clock && self.is_trusted()).then(|| freed.copied().chain(self.live_at(address)))
    }

    /// The tensor that held `address` at `clock`, if that is still known.
    pub fn holder_at(&self, address: u64, clock: u64) -> Option<Tensor> {
        self.holders_since(address, clock)?.next().filter(|tensor| tensor.born < clock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensor(start: u64, size: u64, born: u64) -> Tensor {
        Tensor { start, size, device: 0, allocated: 0, born, died: None }
    }

    #[test]
    fn an_address_has_the_holder_of_its_time() {
        let mut table = TensorTable::new();
        table.insert(tensor(1024, 1024, 1), false).unwrap();
        assert_eq!(table.remove(1024, 1024, 3), Some(Ok(())));
        table.insert(tensor(1024, 512, 5), false).unwrap();
        let size_at = |clock| table.holder_at(1100, clock).map(|tensor| tensor.size);
        assert_eq!([2, 4, 6].map(size_at), [Some(1024), None, Some(512)]);
        assert_eq!(table.holder_at(1536, 6), None);
    }

    #[test]
    fn nothing_is_said_of_a_time_that_is_forgotten() {
        let mut table = TensorTable::new();
        for round in 0..=REMEMBERED as u64 {
            table.insert(tensor(0, 512, 3 * round + 1), false).unwrap();
            table.remove(0, 512, 3 * round + 3);
        }
        assert!(table.holders_since(0, 2).is_none());
        assert_eq!(table.holder_at(0, 5).map(|tensor| tensor.born), Some(4));
    }

    #[test]
    fn a_contradiction_ends_all_bounds() {
        let overlap = |table: &mut TensorTable| table.insert(tensor(512, 1024, 2), false);
        let other_size = |table: &mut TensorTable| table.remove(1024, 1000, 2).unwrap();
        for announce in [overlap, other_size] {
            let mut table = TensorTable::new();
            table.insert(tensor(1024, 1024, 1), false).unwrap();
            assert_eq!(announce(&mut table), Err(Contradiction));
            assert!(!table.is_trusted() && table.live_at(1024).is_none());
        }
    }

    #[test]
    fn a_small_captured_tensor_does_not_hide_the_large_one_before_it() {
        let mut table = TensorTable::new();
        for (start, size) in [(1024, 8192), (2048, 512)] {
            table.insert(tensor(start, size, 1), true).unwrap();
            table.remove(start, size, 2);
        }
        assert_eq!([0..1024, 4096..8192, 9216..9999].map(|segment| table.has_captured(segment)), [false, true, false]);
        table.add_segment(0..16384, 1);
        assert!(!table.has_captured(4096..8192));
    }
}
