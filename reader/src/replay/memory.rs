//! A process's host and device memory, and what each event does to it.

use std::collections::BTreeSet;

use cutrace_format::StackId;
use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Operation};
use cutrace_format::finding::Region;
use cutrace_format::inventory::Total;

use super::block::{Block, Turn};
use super::family::Family;
use super::index::Index;
use super::inventory::Doubt;
use super::pages::Hint;
use super::ranges::Ranges;

/// What an event did to a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It was allocated. A resized block ends and begins again.
    Began,
    /// It was released.
    Ended,
    /// Its release is missing from the trace: another block took its place, or an inventory lacks it.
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
    /// What a pool has from the driver. Its tensors are the blocks, so these are not.
    segments: Index,
    pub(super) pool_stacks: BTreeSet<StackId>,
    pub(super) turn: Turn,
    /// What the last inventory counted beyond the blocks that are known one by one.
    pub(crate) unlisted: Vec<Total>,
    pub(super) doubt: Doubt,
    /// Events are missing, so `mapped` may lack parts of the heap.
    pub(super) has_gaps: bool,
}

impl Memory {
    /// The live blocks: the heap's by address, then CUDA's. After lost events, those whose addresses are known.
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
        let unlisted = self.unlisted.iter().filter(|total| total.region == Region::Heap).copied().collect();
        // What the parent lost lies before all of the child's own epochs and inventories.
        let doubt = Doubt {
            lost_until: self.doubt.lost_until.and(Some(0)),
            counted_micros: self.doubt.counted_micros.and(Some(0)),
            ..self.doubt
        };
        Self { heap: self.heap.clone(), unlisted, doubt, ..self.without_blocks() }
    }

    pub(super) fn without_blocks(&self) -> Self {
        let (segments, pool_stacks) = (self.segments.clone(), self.pool_stacks.clone());
        Self {
            mapped: self.mapped.clone(),
            segments,
            pool_stacks,
            turn: self.turn,
            has_gaps: self.has_gaps,
            ..Self::default()
        }
    }

    fn index_of(&self, family: Family) -> &Index {
        match family {
            Family::Malloc | Family::New | Family::NewArray => &self.heap,
            Family::Cuda | Family::Tensor | Family::Mapping => &self.cuda,
            Family::Registration => &self.registered,
        }
    }

    /// Whether this very block is live.
    pub(super) fn has(&self, block: &Block) -> bool {
        let found = self.index_of(block.family).at(block.start);
        found.is_some_and(|found| !found.freed && (found.size, found.stack) == (block.size, block.stack))
    }

    pub(super) fn has_room_for(&self, block: &Block) -> bool {
        let nearest = self.index_of(block.family).below(block.limit() - 1);
        nearest.is_none_or(|nearest| nearest.limit() <= block.start)
    }

    /// Adds a block that no event of this replay made.
    pub(super) fn restore(&mut self, block: Block) {
        let index = match block.family {
            Family::Malloc | Family::New | Family::NewArray => &mut self.heap,
            Family::Cuda | Family::Tensor | Family::Mapping => &mut self.cuda,
            Family::Registration => &mut self.registered,
        };
        index.insert(block, Hint::default(), drop);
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
        let mut block = Block::new(event.first, event.size, event.site.stack, Region::Heap, family);
        block.changed = self.turn.number;
        match event.site.operation {
            _ if event.first == 0 => {}
            Operation::Allocate => begin(&mut self.heap, block, hint, &mut report),
            Operation::Free => self.release_from_heap(event.first, hint, self.turn.number, &mut report),
            Operation::Reallocate => {
                block.resized = event.first == event.second;
                let overtaken = |old: &&Block| old.freed && self.turn.races_with(old);
                if block.resized
                    && let Some(&Block { changed, .. }) = self.heap.at(block.start).filter(overtaken)
                {
                    // The free came later in truth, so the block stays freed.
                    begin(&mut self.heap, block, hint, &mut report);
                    self.release_from_heap(block.start, hint, changed, &mut report);
                } else {
                    self.release_from_heap(event.second, hint, self.turn.number, &mut report);
                    begin(&mut self.heap, block, hint, &mut report);
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn release_from_heap(&mut self, address: u64, hint: Hint, turn: u32, report: &mut impl FnMut(Change, &Block)) {
        if !release(&mut self.heap, address, hint, turn, report) {
            self.doubt.unknown_frees += u64::from(address != 0);
        }
    }

    /// Returns whether the event is about a pool's segment.
    fn apply_to_segments(&mut self, event: &CudaEvent) -> bool {
        match event.action {
            CudaAction::Allocate { address, size, .. } | CudaAction::Map { address, size }
                if self.pool_stacks.contains(&event.stack) =>
            {
                let segment = Block::new(address, size, event.stack, Region::Device, Family::Cuda);
                self.segments.insert(segment, Hint::default(), drop);
                true
            }
            // A segment's first tensor has the same address, and is freed before it.
            CudaAction::Free { address } if self.cuda.at(address).is_none_or(|tensor| tensor.freed) => {
                self.segments.remove(address).is_some()
            }
            CudaAction::Unmap { address, size } => {
                let unmapped = self.segments.overlapping(address, address.saturating_add(size.max(1)));
                unmapped.iter().filter_map(|segment| self.segments.remove(segment.start)).count() > 0
            }
            _ => false,
        }
    }

    pub(super) fn apply_cuda(&mut self, event: &CudaEvent, mut report: impl FnMut(Change, &Block)) {
        let block = |start, size, region, family| Block::new(start, size, event.stack, region, family);
        let hint = Hint::default();
        let mut is_unknown_free = false;
        match event.action {
            _ if event.status != 0 || self.apply_to_segments(event) => {}
            CudaAction::Allocate { address, size, region } if address != 0 => {
                let family = if self.segments.holding(address).is_some() { Family::Tensor } else { Family::Cuda };
                begin(&mut self.cuda, block(address, size, region, family), hint, &mut report);
            }
            CudaAction::Free { address } if address != 0 => {
                is_unknown_free = !release(&mut self.cuda, address, hint, self.turn.number, &mut report);
            }
            CudaAction::Released { address } if self.cuda.at(address).is_some_and(|block| block.freed) => {
                self.cuda.remove(address);
            }
            CudaAction::Map { address, size } => {
                let mapping = block(address, size, Region::Device, Family::Mapping);
                begin(&mut self.cuda, mapping, hint, &mut report);
            }
            CudaAction::Unmap { address, size } => {
                let unmapped = self.cuda.overlapping(address, address.saturating_add(size.max(1)));
                is_unknown_free = unmapped.is_empty();
                for block in unmapped.iter().filter(|block| block.family == Family::Mapping) {
                    self.cuda.remove(block.start);
                    report(Change::Ended, block);
                }
            }
            CudaAction::Register { address, size } => {
                let range = block(address, size, Region::Pinned, Family::Registration);
                begin(&mut self.registered, range, hint, &mut report);
            }
            CudaAction::Unregister { address } => match self.registered.remove(address) {
                Some(range) => report(Change::Ended, &range),
                None => is_unknown_free = true,
            },
            _ => {}
        }
        self.doubt.unknown_frees += u64::from(is_unknown_free);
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

/// Returns false if no live block starts there. A bad free is skipped, as in the library.
#[inline(always)]
fn release(index: &mut Index, address: u64, hint: Hint, turn: u32, report: &mut impl FnMut(Change, &Block)) -> bool {
    let Some(block) = index.at_mut(address, hint).filter(|block| !block.freed) else { return false };
    report(Change::Ended, block);
    (block.freed, block.changed) = (true, turn);
    true
}
