//! Blocks with a span of their own: a run of granules, or past 2 MiB a mapping.
//!
//! A freed mapping keeps its addresses in quarantine but not its pages. Those move to the block that
//! replaces it, or to a spare mapping for the next block of that size, which saves their page faults.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::StackId;

use super::central::{CENTRAL, Central, Memory};
use super::classes::{GRANULE, LEAD};
use super::damage::{self, Damage};
use super::pages::{self, Backing};
use super::span::{Kind, Slot, Span};
use super::zones::{self, TAIL_BYTES};
use super::{Request, guard};
use crate::env::{config, epoch};
use crate::sys::{self, memory};

/// The quarantine holds this many times `--quarantine` in resident memory.
const RESIDENT_FACTOR: usize = 2;
/// It holds this much address space beyond that, and the newest block in any case.
const HELD_ADDRESSES: usize = 64 << 20;
const HELD_GUARDED_BLOCKS: usize = 1 << 16;
/// As in glibc, whose threshold for reusing memory instead of mapping it stops here.
const LARGEST_SPARE: usize = 32 << 20;
const SPARES: usize = 3;

pub struct Shared {
    /// Freed blocks, oldest first, with the epoch of their free.
    held: VecDeque<(&'static Span, u64)>,
    held_guarded: VecDeque<(&'static Span, u64)>,
    resident: usize,
    addresses: usize,
    spares: Vec<Range<usize>>,
    largest_freed: usize,
}

impl Shared {
    pub const fn new() -> Self {
        Self {
            held: VecDeque::new(),
            held_guarded: VecDeque::new(),
            resident: 0,
            addresses: 0,
            spares: Vec::new(),
            largest_freed: 0,
        }
    }
}

fn resident_bytes(span: &Span) -> usize {
    if span.is_direct.load(Relaxed) { 0 } else { span.memory.get().len() }
}

/// Moves a mapping's pages to the start of `to`, leaving zeros behind. Returns false if the kernel will not.
fn move_pages(from: Range<usize>, to: Range<usize>) -> bool {
    // Not unmapping the old range needs equal lengths; a second step then resizes, and leaves one mapping.
    // SAFETY: `from` is a block that is being given up, and `to` is not in use yet.
    unsafe {
        let Ok(moved) = memory::remap(from.clone(), from.len(), libc::MREMAP_DONTUNMAP, 0) else { return false };
        let moved = moved..moved + from.len();
        if memory::remap(moved.clone(), to.len(), libc::MREMAP_FIXED, to.start).is_err() {
            // A failed move may have unmapped its target.
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if memory::map_at(to.start, to.len(), memory::READ_WRITE, flags, -1).is_ok() {
                (to.start as *mut u8).copy_from(moved.start as *const u8, from.len().min(to.len()));
            }
            memory::unmap(moved);
        }
    }
    true
}

impl Central {
    /// Lets a block out of quarantine.
    fn evict(&mut self, (span, freed_in): (&'static Span, u64), damages: &mut Vec<Damage>) {
        damages.extend(span.slot(0).and_then(damage::diagnose));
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
        while let Some(oldest) = self.large.held_guarded.pop_front() {
            self.evict(oldest, damages);
        }
        self.drop_spares(0);
        self.trim(usize::MAX);
    }

    fn drop_spares(&mut self, kept: usize) {
        while self.large.spares.len() > kept {
            // SAFETY: a spare belongs to no span.
            unsafe { pages::unmap(self.large.spares.remove(0)) };
        }
    }

    fn take_spare(&mut self, length: usize) -> Option<Memory> {
        let fits = |spare: &Range<usize>| (length..length + length / 2).contains(&spare.len());
        let Some(index) = self.large.spares.iter().position(fits) else {
            self.drop_spares(self.large.spares.len().saturating_sub(1));
            return None;
        };
        let spare = self.large.spares.remove(index);
        Some(self.adopt(spare, false))
    }

    /// Takes the pages from a freed mapping.
    fn strip(&mut self, mapping: Range<usize>) {
        let is_recurring = mapping.len() <= self.large.largest_freed && !zones::may_be_protected();
        if mapping.len() <= LARGEST_SPARE {
            self.large.largest_freed = self.large.largest_freed.max(mapping.len());
        }
        if is_recurring && let Some(spare) = pages::map(mapping.len(), GRANULE, Backing::Plain) {
            move_pages(mapping.clone(), spare.clone());
            self.large.spares.push(spare);
            self.drop_spares(SPARES);
        }
        // SAFETY: the block is freed.
        let _ = unsafe { memory::advise(mapping, libc::MADV_DONTNEED) };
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

fn install(span: &'static Span, memory: &Memory, lead: usize, request: &Request) -> Option<Slot> {
    span.is_direct.store(memory.is_direct, Relaxed);
    span.set_large_size(request.size);
    span.activate(memory.range.clone(), memory.range.clone(), memory.range.start + lead);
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
        let range = pages::map(length, request.alignment.max(GRANULE), Backing::Plain)?;
        (Span::new(Kind::Large)?, Memory { range, is_zero: true, is_direct: true })
    };
    let slot = install(span, &memory, lead, request)?;
    if request.zeroed && !memory.is_zero {
        slot.clear(request.size);
    }
    Some(slot)
}

/// Whether a block can have this size where it is, without wasting more than half its span.
pub fn fits(slot: Slot, size: usize) -> bool {
    let room = slot.span.memory.get().end - slot.start() - TAIL_BYTES;
    slot.span.kind == Kind::Large && size <= room && size + GRANULE / 2 >= room / 2
}

/// Gives a mapping's block a new home without copying it. The old one is left freed, for [`free`] to hold.
pub fn relocate(old: Slot, request: &Request, capacity: usize) -> Option<Slot> {
    let from = old.span.memory.get();
    let (lead, length) = layout(old.start() - from.start, capacity)?;
    if old.span.kind != Kind::Large
        || !old.span.is_direct.load(Relaxed)
        || length <= pages::LONGEST_RUN
        || zones::may_be_protected()
    {
        return None;
    }
    let mut central = CENTRAL.lock()?;
    central.trim(length.saturating_sub(from.len()));
    let span = central.descriptor(Kind::Large)?;
    let Some(to) = pages::map(length, GRANULE, Backing::Plain) else {
        central.put_idle(span);
        return None;
    };
    if !move_pages(from, to.clone()) {
        central.put_idle(span);
        // SAFETY: nobody has been given any of it.
        unsafe { pages::unmap(to) };
        return None;
    }
    old.set_word(old.word().freed(request.stack));
    install(span, &central.adopt(to, false), lead, request)
}

/// Frees a block whose event has been logged.
pub fn free(slot: Slot, stack: StackId, damages: &mut Vec<Damage>) {
    let (span, had_pages) = (slot.span, slot.word().is_live());
    let is_direct = span.is_direct.load(Relaxed);
    if span.kind == Kind::Large && !is_direct {
        slot.paint_freed();
    }
    // Under the lock, because a sweep must not find the pages gone while it reads the zones.
    let central = CENTRAL.lock();
    slot.set_word(slot.word().freed(stack));
    let Some(mut central) = central else { return };
    if span.kind == Kind::Guarded {
        guard::close(slot);
        central.large.held_guarded.push_back((span, epoch::current()));
        let is_over =
            central.large.held_guarded.len() > HELD_GUARDED_BLOCKS || span.memory.get().len() > HELD_ADDRESSES;
        if is_over && let Some(oldest) = central.large.held_guarded.pop_front() {
            central.evict(oldest, damages);
        }
        return;
    }
    if is_direct && had_pages {
        central.strip(span.memory.get());
    }
    central.hold(span, damages);
}
