//! Blocks with a span of their own: a run of granules, or past 2 MiB a mapping.
//!
//! A freed mapping keeps its addresses in quarantine but not its pages. Those move to the block that
//! replaces it, or to a spare mapping for the next block of that size, which saves their page faults.

use std::collections::VecDeque;

use super::central::{CENTRAL, Central};
use super::classes::{GRANULE, LEAD};
use super::damage::{self, Damage};
use super::granules::Granules;
use super::pages::{self, Backing};
use super::remap::move_pages;
use super::span::{Kind, Slot, Span};
use super::zones::{self, TAIL_BYTES};
use super::{Request, fork, guard};
use crate::env::{config, epoch};
use crate::sys::{self, memory};

/// The quarantine holds this many times `--quarantine` in resident memory.
const RESIDENT_FACTOR: usize = 2;
/// It holds this much address space beyond that, and the newest block in any case.
const HELD_ADDRESSES: usize = 64 << 20;
/// The addresses of 65,536 small guarded blocks, or this part of a limit on addresses.
const HELD_GUARDED_ADDRESSES: usize = GRANULE.saturating_mul(1 << 16);
const SHARE_OF_ADDRESS_LIMIT: usize = 16;
/// As in glibc, whose threshold for reusing memory instead of mapping it stops here.
const LARGEST_SPARE: usize = 32 << 20;
const SPARES: usize = 3;

pub struct Shared {
    /// Freed blocks, oldest first, with the epoch of their free.
    held: VecDeque<(&'static Span, u64)>,
    held_guarded: VecDeque<(&'static Span, u64)>,
    resident: usize,
    addresses: usize,
    guarded_addresses: usize,
    spares: Vec<Granules>,
    largest_freed: usize,
}

impl Shared {
    pub const fn new() -> Self {
        Self {
            held: VecDeque::new(),
            held_guarded: VecDeque::new(),
            resident: 0,
            addresses: 0,
            guarded_addresses: 0,
            spares: Vec::new(),
            largest_freed: 0,
        }
    }
}

fn resident_bytes(span: &Span) -> usize {
    if span.is_direct() { 0 } else { span.memory.get().len() }
}

impl Central {
    /// Lets a block out of quarantine.
    fn evict(&mut self, (span, freed_in): (&'static Span, u64), damages: &mut Vec<Damage>) {
        if !fork::may_have_holes(span) {
            damages.extend(span.slot(0).and_then(damage::diagnose));
        }
        epoch::pass(freed_in);
        self.release(span);
    }

    fn evict_oldest(&mut self, damages: &mut Vec<Damage>) -> bool {
        let Some(oldest) = self.large.held.pop_front() else { return false };
        self.large.resident -= resident_bytes(oldest.0);
        self.large.addresses -= oldest.0.memory.get().len();
        self.evict(oldest, damages);
        true
    }

    /// Gives up all memory that is only being kept.
    pub fn give_up_reserves(&mut self, damages: &mut Vec<Damage>) {
        while self.evict_oldest(damages) {}
        while self.evict_oldest_guarded(damages) {}
        self.give_up_sampled(damages);
        self.drop_spares(0);
        self.trim(usize::MAX);
    }

    fn drop_spares(&mut self, kept: usize) {
        while self.large.spares.len() > kept {
            pages::unmap(self.large.spares.remove(0));
        }
    }

    fn take_spare(&mut self, length: usize) -> Option<Granules> {
        let fits = |spare: &Granules| (length..length + length / 2).contains(&spare.len());
        let Some(index) = self.large.spares.iter().position(fits) else {
            self.drop_spares(self.large.spares.len().saturating_sub(1));
            return None;
        };
        let mut spare = self.large.spares.remove(index);
        spare.is_zero = false;
        Some(self.adopt(spare))
    }

    /// Takes the pages from a freed mapping.
    fn strip(&mut self, span: &Span) {
        let length = span.memory.get().len();
        let is_recurring = length <= self.large.largest_freed && !zones::may_be_protected();
        if length <= LARGEST_SPARE {
            self.large.largest_freed = self.large.largest_freed.max(length);
        }
        if is_recurring && let Some(spare) = pages::map(length, GRANULE, Backing::Plain) {
            self.large.spares.extend(move_pages(span, spare));
            self.drop_spares(SPARES);
        }
        // SAFETY: the span's own memory, whose only block is freed.
        let _ = unsafe { memory::advise(span.memory.get(), libc::MADV_DONTNEED) };
    }

    fn evict_oldest_guarded(&mut self, damages: &mut Vec<Damage>) -> bool {
        let Some(oldest) = self.large.held_guarded.pop_front() else { return false };
        self.large.guarded_addresses -= oldest.0.memory.get().len();
        self.evict(oldest, damages);
        true
    }

    /// Guarded blocks keep no pages, so only their addresses count.
    fn hold_guarded(&mut self, span: &'static Span, damages: &mut Vec<Damage>) {
        self.large.held_guarded.push_back((span, epoch::current()));
        self.large.guarded_addresses += span.memory.get().len();
        let (most, kept) = match sys::limit(libc::RLIMIT_AS) {
            Some(limit) => (HELD_GUARDED_ADDRESSES.min(limit / SHARE_OF_ADDRESS_LIMIT), 0),
            None => (HELD_GUARDED_ADDRESSES, 1),
        };
        while self.large.held_guarded.len() > kept && self.large.guarded_addresses > most {
            self.evict_oldest_guarded(damages);
        }
    }

    fn hold(&mut self, span: &'static Span, damages: &mut Vec<Damage>) {
        let length = span.memory.get().len();
        self.large.held.push_back((span, epoch::current()));
        self.large.resident += resident_bytes(span);
        self.large.addresses += length;
        let resident = RESIDENT_FACTOR * config::options().quarantine as usize;
        // The program's own mmap must not fail for the sake of a huge block that it has freed.
        let kept = usize::from(length <= HELD_ADDRESSES || sys::limit(libc::RLIMIT_AS).is_none());
        while self.large.held.len() > kept
            && (self.large.resident > resident || self.large.addresses > resident + HELD_ADDRESSES)
        {
            self.evict_oldest(damages);
        }
    }
}

/// Where a block starts in its span, and how long the span must be for `capacity` bytes.
fn layout(alignment: usize, capacity: usize) -> Option<(usize, usize)> {
    let lead = alignment.max(LEAD);
    let length = capacity.checked_add(lead + TAIL_BYTES)?.checked_next_multiple_of(GRANULE)?;
    (length <= isize::MAX as usize).then_some((lead, length))
}

fn install(span: &'static Span, memory: Granules, lead: usize, request: &Request) -> Option<Slot> {
    let all = 0..memory.len();
    span.set_large_size(request.size);
    span.activate(memory, all, lead);
    let slot = span.slot(0)?;
    slot.paint_zones(request.size);
    slot.set_word(request.large_word());
    Some(slot)
}

/// `capacity` is the size that the block should be able to grow to in place.
pub fn allocate(request: &Request, capacity: usize) -> Option<Slot> {
    let (lead, length) = layout(request.alignment, capacity)?;
    let (span, memory) = if let Some(mut central) = CENTRAL.lock() {
        let span = central.descriptor(Kind::Large)?;
        let spare = if length > pages::LONGEST_RUN && lead <= GRANULE { central.take_spare(length) } else { None };
        let Some(memory) = spare.or_else(|| central.take(length, request.alignment, Backing::Plain)) else {
            central.put_idle(span);
            return None;
        };
        (span, memory)
    } else {
        // A signal handler has interrupted the lock's holder.
        (Span::new(Kind::Large)?, pages::map(length, request.alignment.max(GRANULE), Backing::Plain)?)
    };
    let needs_clearing = request.zeroed && !memory.is_zero;
    let slot = install(span, memory, lead, request)?;
    if needs_clearing {
        slot.clear();
    }
    Some(slot)
}

/// Whether a block can have this size where it is, without wasting more than half its span.
pub fn fits(slot: Slot, size: usize) -> bool {
    let room = slot.span.memory.get().end - slot.start() - TAIL_BYTES;
    slot.span.kind == Kind::Large && size <= room && size + GRANULE / 2 >= room / 2
}

/// Gives a mapping's block a new home without copying it. The old one is left freed, for [`hold`] to take.
pub fn relocate(old: Slot, request: &Request, capacity: usize) -> Option<Slot> {
    let from = old.span.memory.get();
    let (lead, length) = layout(old.start() - from.start, capacity)?;
    let is_mapping = old.span.kind == Kind::Large && old.span.is_direct();
    if !is_mapping || length <= pages::LONGEST_RUN || zones::may_be_protected() {
        return None;
    }
    let mut central = CENTRAL.lock()?;
    central.trim(length.saturating_sub(from.len()));
    let span = central.descriptor(Kind::Large)?;
    let word = old.word();
    if old.set_word_if_live(word.without_alignment().freed(request.stack)) {
        if let Some(moved) = pages::map(length, GRANULE, Backing::Plain).and_then(|to| move_pages(old.span, to)) {
            return install(span, central.adopt(moved), lead, request);
        }
        old.set_word(word);
    }
    central.put_idle(span);
    None
}

/// Puts a freed block into quarantine, once its event has been logged. One that was relocated has no pages.
pub fn hold(slot: Slot, has_pages: bool, damages: &mut Vec<Damage>) {
    // Pages go only under the lock, because a sweep must not find them gone while it reads the zones.
    let Some(mut central) = CENTRAL.lock() else { return };
    if slot.span.kind == Kind::Guarded {
        guard::close(slot);
        return match slot.span.guarding.ticket() {
            Some(ticket) => central.hold_sampled(slot.span, ticket, damages),
            None => central.hold_guarded(slot.span, damages),
        };
    }
    if slot.span.is_direct() && has_pages {
        central.strip(slot.span);
    }
    central.hold(slot.span, damages);
}
