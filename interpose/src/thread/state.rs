//! What a thread's hooks work with.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, fence};

use cutrace_format::trial::Batch;

use super::bounds::BoundsCache;
use super::registry;
use super::sampler::Sampler;
use crate::env::{config, epoch, generation, locals};
use crate::heap::guard::Edge;
use crate::heap::local::{Conditions, Local};
use crate::sys::table::Table;
use crate::trace::events::Writer;
use crate::unwind::cache::Stacks;
use crate::{heap, inventory};

/// Past this many threads they share their quarantines' memory, and the later ones their spans too.
const FEW_THREADS: usize = 32;

static ALLOCATES_QUICKLY: AtomicBool = AtomicBool::new(true);

pub struct ThreadState {
    /// The epoch in which [`synchronise`](Self::synchronise) last ran.
    pub epoch: u64,
    pub heap: Local,
    pub sampler: Sampler,
    pub stacks: Stacks,
    pub events: Writer,
    pub bounds: BoundsCache,
    /// For each allocation stack that has been asked about, the edge at which `--guard-from` guards its blocks.
    pub guard_edges: Table<Option<Edge>>,
    /// In a run of `cutrace hunt`, the batch of each stack and size so far.
    pub batches: Table<Batch>,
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
            heap: Local::new((stream as usize).checked_sub(FEW_THREADS))?,
            sampler: Sampler::new(),
            stacks: Stacks::new(heap::live_range_at),
            events: Writer::new(stream)?,
            bounds: BoundsCache::new(),
            guard_edges: Table::new(),
            batches: Table::new(),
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
        self.stacks.move_to_this_thread();
        let shared_quarantine = config::options().quarantine.saturating_mul(FEW_THREADS as u64);
        let quarantine = shared_quarantine / FEW_THREADS.max(registry::count()) as u64;
        let quarantine = usize::try_from(quarantine).unwrap_or(usize::MAX);
        let (is_plain, is_alone) = (ALLOCATES_QUICKLY.load(Relaxed), registry::count() == 1);
        self.heap.configure(Conditions { is_plain, is_alone, quarantine });
        if self.code_generation != code_generation {
            self.code_generation = code_generation;
            self.stacks.forget_code();
            self.events.forget_code();
            self.bounds.forget();
        }
    }
}
