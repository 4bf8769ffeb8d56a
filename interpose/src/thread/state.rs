//! What a thread's hooks work with.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, fence};

use super::bounds::BoundsCache;
use super::registry;
use crate::env::{config, epoch, generation, locals};
use crate::heap::guard::Edge;
use crate::heap::local::Local;
use crate::sys::table::Table;
use crate::trace::events::Writer;
use crate::unwind::cache::Stacks;
use crate::{heap, inventory};

/// Past this many threads they share their quarantines' memory.
const FULL_QUARANTINES: usize = 32;

static ALLOCATES_QUICKLY: AtomicBool = AtomicBool::new(true);

pub struct ThreadState {
    /// The epoch in which [`synchronise`](Self::synchronise) last ran.
    pub epoch: u64,
    pub heap: Local,
    pub stacks: Stacks,
    pub events: Writer,
    pub bounds: BoundsCache,
    /// For each allocation stack that has been asked about, the edge at which `--guard-from` guards its blocks.
    pub guard_edges: Table<Option<Edge>>,
    code_generation: u32,
}

/// Sends every allocation down the general path. It is called at start-up, before any state is made.
pub fn forgo_quick_allocation() {
    ALLOCATES_QUICKLY.store(false, Relaxed);
}

impl ThreadState {
    #[inline(always)]
    pub(super) fn new(stream: u32) -> Option<Self> {
        Some(Self {
            epoch: u64::MAX,
            heap: Local::new()?,
            stacks: Stacks::new(heap::live_range_at),
            events: Writer::new(stream)?,
            bounds: BoundsCache::new(),
            guard_edges: Table::new(),
            code_generation: 0,
        })
    }

    /// Catches up with whatever the epoch was raised for.
    #[cold]
    pub fn synchronise(&mut self) {
        inventory::take_if_due();
        self.epoch = epoch::current();
        fence(Acquire);
        let code_generation = generation::of_code();
        self.events.synchronise(locals::thread_id().get());
        self.stacks.move_to(locals::stack());
        let shared_quarantine = config::options().quarantine as usize * FULL_QUARANTINES;
        let quarantine = shared_quarantine / FULL_QUARANTINES.max(registry::count());
        self.heap.configure(ALLOCATES_QUICKLY.load(Relaxed), quarantine);
        if self.code_generation != code_generation {
            self.code_generation = code_generation;
            self.stacks.forget_code();
            self.events.forget_code();
            self.bounds.forget();
        }
    }
}
