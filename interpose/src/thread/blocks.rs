//! A thread's calls on the heap. After each, the trace catches up with what the heap did meanwhile.

#![forbid(unsafe_code)]

use cutrace_format::StackId;
use cutrace_format::event::Note;
use cutrace_format::options::Level;

use super::state::ThreadState;
use crate::arch::wide::Wide;
use crate::heap::central::CENTRAL;
use crate::heap::guard::{self, Edge};
use crate::heap::journal::{self, Change};
use crate::heap::span::{Kind, Slot};
use crate::heap::word::Family;
use crate::heap::{LARGEST_SMALL, Request, large, table};
use crate::trace::events::Writer;

#[cold]
#[inline(never)]
fn catch_up_with_heap(events: &mut Writer) {
    journal::drain(|change| {
        let note = match change {
            Change::Mapped(range) => Note::HeapMapped { start: range.start as u64, length: range.len() as u64 },
            Change::Unmapped(range) => Note::HeapUnmapped { start: range.start as u64, length: range.len() as u64 },
        };
        events.landmark(Level::Allocations, &note);
    });
    // A slot may have come back from quarantine in a later epoch than the hook started in.
    events.catch_up();
}

impl ThreadState {
    #[inline(always)]
    pub fn try_allocate(&mut self, wide: Wide, size: usize, family: Family, stack: StackId) -> Option<usize> {
        if !self.sampler.lets_pass(stack) {
            return None;
        }
        self.heap.try_allocate(wide, size, family, stack, || catch_up_with_heap(&mut self.events))
    }

    /// `capacity` is the size that a large block should be able to grow to in place. The block has a guard at
    /// `edge` if one can be had, and without an edge it may be sampled for one.
    pub fn allocate(&mut self, request: &Request, capacity: usize, edge: Option<Edge>) -> Option<Slot> {
        let guarded = match edge {
            Some(edge) => guard::allocate(request, edge),
            None => self.sampler.allocate(request, capacity, self.stacks.is_importing()),
        };
        let mut slot = guarded.or_else(|| self.heap.allocate(request, capacity));
        if slot.is_none() {
            CENTRAL.lock()?.give_up_reserves(&mut self.heap.damages);
            catch_up_with_heap(&mut self.events);
            slot = self.heap.allocate(request, request.size);
        }
        if edge.is_some() && guarded.is_none() && slot.is_some() {
            guard::note_unguarded();
        }
        catch_up_with_heap(&mut self.events);
        // Large blocks shape the picture of memory over time, so theirs should be exact.
        if slot.is_some_and(|slot| slot.span.kind == Kind::Large || slot.size() > LARGEST_SMALL) {
            self.events.expect_delay();
        }
        slot
    }

    /// Gives a large block a new home without copying it, and leaves the old one for [`hold`](Self::hold).
    pub fn relocate(&mut self, old: Slot, request: &Request, capacity: usize) -> Option<Slot> {
        let new = large::relocate(old, request, capacity);
        catch_up_with_heap(&mut self.events);
        new
    }

    /// Puts a freed block into quarantine, once its event has been logged. One that was relocated has no pages.
    pub fn hold(&mut self, slot: Slot, has_pages: bool) {
        self.heap.hold(slot, has_pages);
        catch_up_with_heap(&mut self.events);
    }

    /// Frees a block that neither the program nor the trace has heard of.
    #[cold]
    pub fn discard(&mut self, block: usize) {
        let slot = table::heap_span_at(block).and_then(|span| span.slot_at(block));
        if let Some(slot) = slot.filter(|slot| self.heap.mark_freed(*slot, 0)) {
            self.hold(slot, true);
        }
    }

    /// For a thread that ends.
    pub fn vacate(&mut self) {
        self.heap.vacate();
        catch_up_with_heap(&mut self.events);
    }

    /// Gives idle memory back to the kernel. Says whether there was any, unless the heap's lock cannot be had.
    pub fn trim(&mut self) -> Option<bool> {
        let mut central = CENTRAL.lock()?;
        let had_idle = central.idle_bytes() > 0;
        central.trim(usize::MAX);
        drop(central);
        catch_up_with_heap(&mut self.events);
        Some(had_idle)
    }
}
