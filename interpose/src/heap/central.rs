//! What all threads share: memory from the kernel, idle descriptors and the large blocks' quarantine.

use super::classes::{self, CLASSES, GRANULE};
use super::granules::Granules;
use super::pages::{self, Backing, LONGEST_RUN, Pages};
use super::span::{Kind, Span};
use super::{fork, guard, large, pool};
use crate::arch::PAGE;
use crate::sys::lock::Lock;
use crate::sys::memory;

/// Idle descriptors of a class past this many give their words' pages back.
const WARM_DESCRIPTORS: usize = 512;
/// A process whose small blocks fill less than this is not worth clearing a huge page for.
const HUGE_PAGES_FROM: usize = 2 << 20;

pub struct Central {
    plain: Pages,
    huge: Pages,
    guarded: Pages,
    sparse: Pages,
    idle: [Vec<&'static Span>; CLASSES + 2],
    direct_bytes: usize,
    pub large: large::Shared,
    pub sampled: [pool::Queue; 3],
}

pub static CENTRAL: Lock<Central> = Lock::new(Central {
    plain: Pages::new(Backing::Plain),
    huge: Pages::new(Backing::HugePages),
    guarded: Pages::new(Backing::Guarded),
    sparse: Pages::new(Backing::Sparse),
    idle: [const { Vec::new() }; _],
    direct_bytes: 0,
    large: large::Shared::new(),
    sampled: pool::Queue::ALL_EMPTY,
});

fn pool_of(kind: Kind) -> usize {
    match kind {
        Kind::Small { class } => class.into(),
        Kind::Guarded => CLASSES,
        Kind::Large | Kind::Marker => CLASSES + 1,
    }
}

impl Central {
    pub fn descriptor(&mut self, kind: Kind) -> Option<&'static Span> {
        self.idle[pool_of(kind)].pop().or_else(|| Span::new(kind))
    }

    pub fn put_idle(&mut self, span: &'static Span) {
        let idle = &mut self.idle[pool_of(span.kind)];
        idle.push(span);
        let words = span.words.as_ptr_range();
        let pages = (words.start as usize).next_multiple_of(PAGE)..memory::page_start(words.end as usize);
        if idle.len() > WARM_DESCRIPTORS && !pages.is_empty() {
            // SAFETY: an idle descriptor's words are zero anyway.
            let _ = unsafe { memory::advise(pages, libc::MADV_DONTNEED) };
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.plain.used_bytes() + self.huge.used_bytes() + self.direct_bytes + guard::live_bytes()
    }

    pub fn idle_bytes(&self) -> usize {
        self.plain.dirty_bytes() + self.huge.dirty_bytes()
    }

    /// Gives back idle memory. Doing so whenever more is mapped keeps it from adding to the peak.
    pub fn trim(&mut self, bytes: usize) {
        let from_plain = bytes.min(self.plain.dirty_bytes());
        self.plain.purge(from_plain);
        self.huge.purge(bytes - from_plain);
    }

    /// Whether so many granules for a guarded block can be had without a new mapping.
    pub fn has_room(&self, backing: Backing, granules: usize) -> bool {
        if backing == Backing::Sparse { self.sparse.has_room(granules) } else { self.guarded.has_room(granules) }
    }

    /// Whether the address is in a segment that is shut where it has no block.
    pub fn is_shut(&self, address: usize) -> bool {
        self.guarded.owns(address)
    }

    pub fn take(&mut self, length: usize, alignment: usize, backing: Backing) -> Option<Granules> {
        if length > LONGEST_RUN || alignment > GRANULE {
            self.trim(length);
            let mapping = pages::map(length, alignment.max(GRANULE), backing)?;
            return Some(self.adopt(mapping));
        }
        let (pages, other) = match backing {
            Backing::Plain => (&mut self.plain, &mut self.huge),
            Backing::HugePages => (&mut self.huge, &mut self.plain),
            Backing::Guarded => (&mut self.guarded, &mut self.plain),
            Backing::Sparse => return self.sparse.take(length / GRANULE),
        };
        if !pages.has_room(length / GRANULE) {
            other.purge(2 * LONGEST_RUN);
        }
        pages.take(length / GRANULE)
    }

    /// Counts a mapping from `pages::map` as in use.
    pub fn adopt(&mut self, mapping: Granules) -> Granules {
        self.direct_bytes += mapping.len();
        mapping
    }

    /// `will_fill` says that the thread has filled a span of this class before.
    pub fn new_small_span(&mut self, class: usize, will_fill: bool) -> Option<&'static Span> {
        let shape = classes::shape(class);
        let span = self.descriptor(Kind::Small { class: class as u8 })?;
        let is_dense = will_fill && shape.granules == 1 && self.used_bytes() >= HUGE_PAGES_FROM;
        let backing = if is_dense { Backing::HugePages } else { Backing::Plain };
        let Some(memory) = self.take(shape.granules * GRANULE, GRANULE, backing) else {
            self.put_idle(span);
            return None;
        };
        span.activate(memory, 0..shape.granules * GRANULE, shape.first_block);
        span.slot(0)?.head().paint();
        Some(span)
    }

    /// Takes back a span that holds no live block, and whose freed ones have served their quarantine.
    pub fn release(&mut self, span: &'static Span) {
        let is_reusable = fork::stop_withholding(span);
        if let Some(memory) = span.retire().filter(|_| is_reusable) {
            self.give_back(memory);
        }
        self.put_idle(span);
    }

    fn give_back(&mut self, memory: Granules) {
        if memory.is_direct() {
            self.direct_bytes = self.direct_bytes.saturating_sub(memory.len());
            return pages::unmap(memory);
        }
        let mut pools = [&mut self.huge, &mut self.plain, &mut self.guarded, &mut self.sparse].into_iter();
        if let Some(pages) = pools.find(|pages| pages.owns(memory.start())) {
            pages.give_back(memory);
        }
    }
}
