//! Which events a listing shows.

use std::ops::RangeInclusive;

use cutrace_format::event::{CudaAction, CudaEvent, Operation};

use crate::replay::{Block, Event, Memory, Moment};

/// Conditions that an event must all meet. An empty list, like `None`, sets none.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Thread ids.
    pub threads: Vec<u32>,
    /// Names of functions: as hooked, or as the program wrote them.
    pub calls: Vec<String>,
    /// Bytes allocated, freed or moved.
    pub size: Option<RangeInclusive<u64>>,
    /// Microseconds since the process image's start.
    pub micros: Option<RangeInclusive<u64>>,
    /// Keeps the history of an address: what touches it, and what is done with the blocks that hold it.
    pub address: Option<u64>,
    /// Keeps only faulty calls.
    pub findings: bool,
}

impl Filter {
    /// All but [`Self::findings`], which takes more than the event to decide.
    pub(super) fn admits(&self, moment: &Moment, names: [&str; 2], event: Event, memory: &Memory) -> bool {
        (self.threads.is_empty() || self.threads.contains(&moment.thread))
            && (self.calls.is_empty() || self.calls.iter().any(|wanted| names.contains(&wanted.as_str())))
            && self.micros.as_ref().is_none_or(|range| range.contains(&moment.micros))
            && self.size.as_ref().is_none_or(|range| size_of(event, memory).is_some_and(|size| range.contains(&size)))
            && self.address.is_none_or(|address| concerns(event, address, memory))
    }

    pub(super) fn admits_block(&self, block: &Block) -> bool {
        self.size.as_ref().is_none_or(|range| range.contains(&block.size))
            && self.address.is_none_or(|address| block.holds(address))
    }
}

/// The event's own size, or that of the block that it frees.
pub(super) fn size_of(event: Event, memory: &Memory) -> Option<u64> {
    let freed = |address| memory.holding(address).filter(|block| block.start == address);
    event.size().or_else(|| Some(event.releases().and_then(freed)?.size))
}

fn concerns(event: Event, address: u64, memory: &Memory) -> bool {
    use CudaAction::{Allocate, Map, Register, Released, Unmap, Unregister};
    let covers = |start: u64, size: u64| address >= start && address - start < size.max(1);
    let holder = memory.holding(address);
    let is_near = |pointer: u64| pointer == address || holder.is_some_and(|block| block.holds(pointer));
    let is_placed_there = match event {
        Event::Host(event) if matches!(event.site.operation, Operation::Allocate | Operation::Reallocate) => {
            event.first != 0 && covers(event.first, event.size)
        }
        Event::Host(_) => false,
        Event::Cuda(&CudaEvent { action, .. }) => match action {
            Allocate { address, size, .. }
            | Map { address, size }
            | Unmap { address, size }
            | Register { address, size } => address != 0 && covers(address, size),
            Unregister { address } | Released { address } => is_near(address),
            _ => false,
        },
    };
    is_placed_there
        || event.releases().is_some_and(is_near)
        || event.touches().any(|touch| covers(touch.address, touch.size) || is_near(touch.address))
}
