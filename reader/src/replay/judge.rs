//! What is wrong with an event, as far as the replayed memory shows.

use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Operation};
use cutrace_format::finding::{Access, Kind, Region};
use cutrace_format::fit::{self, Bounds};

use super::block::Block;
use super::family::Family;
use super::memory::Memory;
use super::observer::Event;

/// Bytes that an event reads or writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Touch {
    pub access: Access,
    pub address: u64,
    pub size: u64,
}

/// A finding derived from an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fault {
    pub kind: Kind,
    /// `None` for an overlap or a bad free.
    pub access: Option<Access>,
    pub address: u64,
    /// False where the library may know better, and rightly say nothing.
    pub certain: bool,
}

impl Event<'_> {
    #[inline]
    pub(crate) fn touches(&self) -> impl Iterator<Item = Touch> + use<> {
        let touch = |access, address, size| Some(Touch { access, address, size });
        let sides = match *self {
            Event::Host(&HostEvent { site, first, second, size }) => match site.operation {
                Operation::Allocate | Operation::Free | Operation::Reallocate => [None, None],
                Operation::Read => [touch(Access::Read, first, size), None],
                Operation::Write => [touch(Access::Write, first, size), None],
                Operation::Copy | Operation::Move => {
                    [touch(Access::Write, first, size), touch(Access::Read, second, size)]
                }
                Operation::Compare => [touch(Access::Read, first, size), touch(Access::Read, second, size)],
            },
            Event::Cuda(event) => match event.action {
                CudaAction::Copy { to, from, .. } => [(Access::Write, to), (Access::Read, from)]
                    .map(|(access, side)| side.and_then(|side| touch(access, side.address, side.extent))),
                CudaAction::Set { to, .. } => [touch(Access::Write, to.address, to.extent), None],
                _ => [None, None],
            },
        };
        sides.into_iter().flatten()
    }

    /// The pointer that the event asks to release.
    #[inline]
    pub(crate) fn releases(&self) -> Option<u64> {
        match *self {
            Event::Host(event) if event.site.operation == Operation::Free => Some(event.first),
            Event::Host(event) if event.site.operation == Operation::Reallocate => Some(event.second),
            Event::Cuda(&CudaEvent { action: CudaAction::Free { address }, .. }) => Some(address),
            _ => None,
        }
    }
}

impl Memory {
    /// Whether a host event is valid now, as far as another stream's events could change that.
    #[inline]
    pub(super) fn admits(&self, event: &HostEvent) -> bool {
        match Event::Host(event).releases() {
            Some(address) => {
                let may_be_in_heap = self.has_gaps || self.mapped.contains(address);
                self.is_live_for(event, address) || !may_be_in_heap
            }
            None => Event::Host(event).touches().all(|touch| self.judge_heap(touch).is_none()),
        }
    }

    fn is_live_for(&self, event: &HostEvent, address: u64) -> bool {
        let in_place = event.site.operation == Operation::Reallocate && event.first == event.second;
        self.heap.at(address).is_some_and(|block| !block.freed || in_place && self.turn.races_with(block))
    }

    /// Appends the event's faults. `family` is that of its call.
    #[inline]
    pub(crate) fn judge(&self, event: Event, family: Family, faults: &mut Vec<Fault>) {
        if let Some(address) = event.releases() {
            let verdict = match event {
                Event::Host(event) => self.judge_host_release(event, family, address),
                Event::Cuda(event) => self.judge_cuda_release(event, address),
            };
            faults.extend(verdict.map(|(kind, certain)| Fault { kind, access: None, address, certain }));
            return;
        }
        let earlier = faults.len();
        for touch in event.touches() {
            let verdict = match self.cuda.holding(touch.address) {
                Some(block) => {
                    // libc cannot reach device memory at all, and a copy in the wrong direction is only that.
                    let reachable = matches!(event, Event::Cuda(_)) || block.region != Region::Device;
                    let certain = reachable && !matches!(block.family, Family::Mapping | Family::Tensor);
                    self.buffer_of(block).judge(touch.address, touch.size).map(|kind| (kind, certain))
                }
                None => self.judge_heap(touch).map(|kind| (kind, true)),
            };
            let (access, address) = (Some(touch.access), touch.address);
            faults.extend(verdict.map(|(kind, certain)| Fault { kind, access, address, certain }));
        }
        if let Event::Host(&HostEvent { site, first, second, size }) = event
            && site.operation == Operation::Copy
            && fit::overlaps(first, second, size)
        {
            // A copy that runs out of its block and into the other is one bug, the overflow.
            faults.push(Fault { kind: Kind::Overlap, access: None, address: first, certain: faults.len() == earlier });
        }
    }

    /// Adjacent mappings form one buffer.
    pub(crate) fn buffer_of(&self, block: &Block) -> Bounds {
        if block.family != Family::Mapping {
            return block.bounds();
        }
        let is_mapping = |block: &&Block| block.family == Family::Mapping;
        let (mut first, mut last) = (block, block);
        while first.start > 0
            && let Some(before) = self.cuda.holding(first.start - 1).filter(is_mapping)
        {
            first = before;
        }
        while let Some(after) = self.cuda.at(last.limit()).filter(is_mapping)
            && after.start > last.start
        {
            last = after;
        }
        Bounds { start: first.start, size: last.limit() - first.start, freed: false }
    }

    #[inline]
    fn judge_heap(&self, Touch { address, size, .. }: Touch) -> Option<Kind> {
        let fits = |block: &Block| size <= block.bounds().room(address);
        if size == 0 || self.heap.below_in_page(address).is_some_and(fits) || !self.mapped.contains(address) {
            return None;
        }
        let below = self.heap.below(address);
        if below.is_some_and(|block| fits(block) || self.may_have_fitted(block, address, size)) {
            return None;
        }
        let blamed = fit::blame(below.map(Block::bounds), self.heap.above(address).map(Block::bounds), address, size);
        Some(blamed.and_then(|bounds| bounds.judge(address, size)).unwrap_or(Kind::UseAfterFree))
    }

    /// Whether the access may have come before what another stream did to the block in this epoch.
    fn may_have_fitted(&self, block: &Block, address: u64, size: u64) -> bool {
        let while_live = Bounds { freed: false, ..block.bounds() };
        self.turn.races_with(block) && (block.resized || size <= while_live.room(address))
    }

    fn judge_host_release(&self, event: &HostEvent, family: Family, address: u64) -> Option<(Kind, bool)> {
        let Some(block) = self.heap.at(address) else {
            return Some(match self.cuda.at(address) {
                Some(block) => (Kind::MismatchedFree, !block.freed),
                // Outside the heap it may be a block of glibc's own.
                None => (Kind::InvalidFree, self.mapped.contains(address)),
            });
        };
        let wrong_size = event.site.operation == Operation::Free && event.size != 0 && event.size != block.size;
        if !self.is_live_for(event, address) {
            Some((Kind::DoubleFree, true))
        } else if family != block.family || wrong_size {
            // Where malloc or free takes part, a module's private operator new or delete may have called it.
            Some((Kind::MismatchedFree, family != Family::Malloc && block.family != Family::Malloc))
        } else {
            None
        }
    }

    /// A refusal alone is no finding: the context may be dead, or the block older than the trace.
    fn judge_cuda_release(&self, event: &CudaEvent, address: u64) -> Option<(Kind, bool)> {
        let refused = event.status != 0;
        match self.cuda.at(address) {
            Some(block) if block.freed => Some((Kind::DoubleFree, refused)),
            _ if !refused => None,
            Some(_) => Some((Kind::MismatchedFree, false)),
            None if self.heap.at(address).is_some_and(|block| !block.freed) => Some((Kind::MismatchedFree, false)),
            None => Some((Kind::InvalidFree, self.cuda.holding(address).is_some())),
        }
    }
}
