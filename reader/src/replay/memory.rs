//! A process's host and device memory, and what each event does to it.

use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Operation};
use cutrace_format::finding::Region;

use super::block::{Block, Turn};
use super::family::Family;
use super::index::Index;
use super::pages::Hint;
use super::ranges::Ranges;

/// What an event did to a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It was allocated. A resized block ends and begins again.
    Began,
    /// It was released.
    Ended,
    /// Another block took its place while it was live, so its release is missing from the trace.
    Displaced,
}

/// The blocks of one process at one moment.
#[derive(Clone, Default)]
pub struct Memory {
    pub(super) heap: Index,
    /// Where the heap has its blocks.
    pub(super) mapped: Ranges,
    pub(super) cuda: Index,
    /// These lie over other memory, which keeps its own bounds.
    registered: Index,
    pub(super) turn: Turn,
}

impl Memory {
    /// The live blocks: the heap's by address, then CUDA's.
    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.heap.iter().chain(self.cuda.iter()).chain(self.registered.iter()).filter(|block| !block.freed)
    }

    /// The block that `address` points into, which may be a freed one.
    #[inline]
    pub fn holding(&self, address: u64) -> Option<&Block> {
        self.cuda.holding(address).or_else(|| self.heap.holding(address))
    }

    pub(super) fn is_registered(&self, address: u64) -> bool {
        self.registered.holding(address).is_some()
    }

    /// What a forked child starts with. CUDA does not survive a fork.
    pub(super) fn forked(&self) -> Self {
        Self { heap: self.heap.clone(), mapped: self.mapped.clone(), turn: self.turn, ..Self::default() }
    }

    pub(super) fn unmap_heap(&mut self, start: u64, end: u64) {
        self.mapped.remove(start, end);
        for block in self.heap.overlapping(start, end).into_iter().filter(|block| block.freed) {
            self.heap.remove(block.start);
        }
    }

    #[inline]
    pub(super) fn apply_host(
        &mut self,
        event: &HostEvent,
        hint: Hint,
        family: Family,
        mut report: impl FnMut(Change, &Block),
    ) {
        let operation = event.site.operation;
        let mut block = Block::new(event.first, event.size, event.site.stack, Region::Heap, family);
        block.changed = self.turn.number;
        match operation {
            _ if event.first == 0 => {}
            Operation::Allocate => begin(&mut self.heap, block, hint, &mut report),
            Operation::Free => release(&mut self.heap, event.first, hint, self.turn, &mut report),
            Operation::Reallocate => {
                block.resized = event.first == event.second;
                let overtaken = |old: &&Block| old.freed && self.turn.races_with(old);
                if block.resized
                    && let Some(&Block { changed, .. }) = self.heap.at(block.start).filter(overtaken)
                {
                    // The free came later in truth, so the block stays freed.
                    begin(&mut self.heap, block, hint, &mut report);
                    return release(
                        &mut self.heap,
                        block.start,
                        hint,
                        Turn { number: changed, ..self.turn },
                        &mut report,
                    );
                }
                release(&mut self.heap, event.second, hint, self.turn, &mut report);
                begin(&mut self.heap, block, hint, &mut report);
            }
            _ => {}
        }
    }

    pub(super) fn apply_cuda(&mut self, event: &CudaEvent, mut report: impl FnMut(Change, &Block)) {
        let block = |start, size, region, family| Block::new(start, size, event.stack, region, family);
        let hint = Hint::default();
        match event.action {
            _ if event.status != 0 => {}
            CudaAction::Allocate { address, size, region } if address != 0 => {
                begin(&mut self.cuda, block(address, size, region, Family::Cuda), hint, &mut report);
            }
            CudaAction::Free { address } => release(&mut self.cuda, address, hint, self.turn, &mut report),
            CudaAction::Released { address } if self.cuda.at(address).is_some_and(|block| block.freed) => {
                self.cuda.remove(address);
            }
            CudaAction::Map { address, size } => {
                begin(&mut self.cuda, block(address, size, Region::Device, Family::Mapping), hint, &mut report);
            }
            CudaAction::Unmap { address, size } => {
                let unmapped = self.cuda.overlapping(address, address.saturating_add(size.max(1)));
                for block in unmapped.iter().filter(|block| block.family == Family::Mapping) {
                    self.cuda.remove(block.start);
                    report(Change::Ended, block);
                }
            }
            CudaAction::Register { address, size } => {
                begin(
                    &mut self.registered,
                    block(address, size, Region::Pinned, Family::Registration),
                    hint,
                    &mut report,
                );
            }
            CudaAction::Unregister { address } => {
                self.registered.remove(address).iter().for_each(|block| report(Change::Ended, block));
            }
            _ => {}
        }
    }
}

#[inline(always)]
fn begin(index: &mut Index, block: Block, hint: Hint, report: &mut impl FnMut(Change, &Block)) {
    index.insert(block, hint, |old| {
        if !old.freed {
            report(Change::Displaced, &old);
        }
    });
    report(Change::Began, &block);
}

/// A bad free is skipped, as in the library.
#[inline(always)]
fn release(index: &mut Index, address: u64, hint: Hint, turn: Turn, report: &mut impl FnMut(Change, &Block)) {
    if let Some(block) = index.at_mut(address, hint).filter(|block| !block.freed) {
        report(Change::Ended, block);
        (block.freed, block.changed) = (true, turn.number);
    }
}
