//! The [`Fill`] that shows plain stores gone astray. It lies before and after each block, and in freed ones.
//!
//! A slot up to [`WHOLLY_PAINTED`] is all pattern except for its live block. Larger ones have a bounded
//! tail, and only their first [`FREED_BYTES`] are painted when they are freed.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::classes::{HEAD, LEAD};
use super::fill::Fill;
use super::span::{Kind, Slot, Span};
use super::word::Word;
use crate::arch::vector;
use crate::arch::wide::{WIDTH, Wide};
use crate::sys::memory;

pub const WHOLLY_PAINTED: usize = 5120;
pub const FREED_BYTES: usize = 4096;
pub const TAIL_BYTES: usize = 256;

static PROTECTED: AtomicBool = AtomicBool::new(false);

/// The program has changed the protection of some heap pages, as it may for a coroutine's stack.
pub fn expect_protection() {
    PROTECTED.store(true, Relaxed);
}

pub fn may_be_protected() -> bool {
    PROTECTED.load(Relaxed)
}

/// Memory of a span that holds no live block's bytes, so the heap may read and write it.
#[derive(Clone)]
pub struct Zone(Range<usize>, Fill);

impl Zone {
    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }

    pub fn paint(&self) {
        let Self(Range { start, end }, fill) = *self;
        // SAFETY: the range is in a span's open memory, and each arm writes no more than its length.
        unsafe {
            match self.0.len() {
                16.. => vector::fill(start, self.0.len() & !7, fill.at(start)),
                8.. => (start as *mut u64).write_unaligned(fill.at(start)),
                _ => return self.range().for_each(|address| (address as *mut u8).write(fill.at(address) as u8)),
            }
            ((end - 8) as *mut u64).write_unaligned(fill.at(end));
        }
    }

    fn fill(&self, byte: u8) {
        // SAFETY: `Slot::zone` has cut the range to its span's open memory, to which Rust holds no reference.
        unsafe { (self.0.start as *mut u8).write_bytes(byte, self.0.len()) };
    }

    #[inline]
    pub fn is_intact(&self) -> bool {
        let Self(Range { start, end }, fill) = *self;
        // SAFETY: the range is in a span's open memory, and each arm reads no more than its length.
        unsafe {
            match self.0.len() {
                16.. => vector::is_filled(start, self.0.len() & !7, fill.at(start)) && holds(end - 8, fill.at(end)),
                8.. => holds(start, fill.at(start)) && holds(end - 8, fill.at(end)),
                _ => self.damaged().next().is_none(),
            }
        }
    }

    /// The addresses of the bytes that have changed.
    pub fn damaged(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let fill = self.1;
        // SAFETY: the range is in a span's open memory. Volatile, because a faulty program may be writing.
        self.0
            .clone()
            .filter(move |address| unsafe { (*address as *const u8).read_volatile() } != fill.at(*address) as u8)
    }

    /// At most the first `count` bytes.
    pub fn first(&self, count: usize) -> Zone {
        Zone(self.0.start..self.0.end.min(self.0.start + count), self.1)
    }
}

/// # Safety
/// Eight bytes at `address` are readable.
#[inline(always)]
unsafe fn holds(address: usize, word: u64) -> bool {
    // SAFETY: the eight bytes are readable, and any are a `u64`.
    unsafe { (address as *const u64).read_unaligned() == word }
}

impl Slot {
    fn is_wholly_painted(self) -> bool {
        (1..=WHOLLY_PAINTED).contains(&self.span.stride)
    }

    /// A freed guarded block is inaccessible as a rule, and a freed mapping has given its pages away.
    pub(super) fn keeps_pages(self) -> bool {
        !self.span.is_direct() && (self.span.kind != Kind::Guarded || self.span.guarding.keeps_pages.load(Relaxed))
    }

    fn has_memory(self) -> bool {
        !self.word().is_freed() || self.keeps_pages()
    }

    pub fn fill_word(self) -> Fill {
        Fill::of(self.start())
    }

    /// Gives newly opened pages of a freed guarded block what they would hold without a guard.
    ///
    /// # Safety
    /// The pages are accessible.
    pub(super) unsafe fn paint_opened(self, pages: Range<usize>) {
        for page in pages.step_by(crate::arch::PAGE).filter(|_| !self.has_memory()) {
            let end = self.range().end.min(self.start() + FREED_BYTES).min(page + crate::arch::PAGE);
            let part = page.max(self.start())..end;
            // One that was open before holds what the program has stored since.
            if Zone(part.clone(), Fill(0)).is_intact() {
                Zone(part, self.fill_word()).paint();
            }
        }
    }

    fn zone(self, range: Range<usize>) -> Zone {
        let open = self.span.open.get();
        Zone(
            if self.has_memory() { range.start.max(open.start)..range.end.min(open.end) } else { 0..0 },
            self.fill_word(),
        )
    }

    pub fn head(self) -> Zone {
        let length = if self.index == 0 { LEAD } else { HEAD };
        self.zone(self.start() - length..self.start())
    }

    /// The tail that the block has, or will have, at this size.
    pub fn tail_at(self, size: usize) -> Zone {
        let start = self.start() + size;
        let slot_end = if self.span.stride == 0 { usize::MAX } else { self.start() - HEAD + self.span.stride };
        let end = if self.is_wholly_painted() { slot_end } else { slot_end.min(start + TAIL_BYTES) };
        self.zone(start..end)
    }

    pub fn tail(self) -> Zone {
        self.tail_at(self.size())
    }

    /// The part of a block that is painted once the program has freed it.
    fn remains(self) -> Zone {
        let length = if self.is_wholly_painted() { self.size() } else { self.size().min(FREED_BYTES) };
        self.zone(self.start()..self.start() + length)
    }

    /// Empty while the block is live.
    pub fn freed_body(self) -> Zone {
        if self.word().is_freed() { self.remains() } else { self.zone(0..0) }
    }

    pub fn is_intact(self) -> bool {
        self.head().is_intact() && self.tail().is_intact() && self.freed_body().is_intact()
    }

    /// Paints the zones of a block that is about to have this size.
    pub fn paint_zones(self, size: usize) {
        self.head().paint();
        self.tail_at(size).paint();
    }

    /// Paints a block that the program has given up.
    pub fn paint_freed(self) {
        if may_be_protected() && self.size() >= crate::arch::PAGE {
            let pages = memory::page_start(self.start())..self.range().end.next_multiple_of(crate::arch::PAGE);
            // SAFETY: only adds access, to pages of this span.
            let _ = unsafe { memory::protect(pages, memory::READ_WRITE) };
        }
        self.paint_zones(self.size());
        self.remains().paint();
    }

    /// Zeroes a block that has yet to be handed out.
    pub fn clear(self) {
        self.zone(self.range()).fill(0);
    }

    /// Sets the bytes at these offsets, which the program has yet to be given.
    pub fn fill_fresh(self, offsets: Range<usize>, byte: u8) {
        self.zone(self.start() + offsets.start..self.start() + offsets.end.min(self.size())).fill(byte);
    }

    /// Gives a block that has yet to be handed out as much of another's content as fits.
    pub fn copy_from(self, old: Slot) {
        // The old one's range is not a zone's, which would be empty if another thread had just freed it.
        let (to, open) = (self.zone(self.range()).0, old.span.open.get());
        let from = old.start().max(open.start)..old.range().end.min(open.end);
        // SAFETY: each range has been cut to its span's open memory.
        unsafe { (to.start as *mut u8).copy_from(from.start as *const u8, to.len().min(from.len())) };
    }
}

impl Span {
    /// The slots in use that may be damaged. It is quick to rule the others out.
    pub fn doubtful_slots(&'static self) -> impl Iterator<Item = Slot> {
        // The first slot has a longer head, and one that is a page long may have been protected.
        let wide = Wide::get().filter(|_| (1..=crate::arch::PAGE).contains(&self.stride));
        // SAFETY: the processor has the instructions.
        let after =
            move |slot: &Slot| self.slot(wide.map_or(slot.index + 1, |wide| unsafe { next_doubtful(wide, *slot) }));
        std::iter::successors(self.slot(0), after).filter(|slot| !slot.word().is_unused())
    }
}

for_wide!(
    /// The index of the next slot of a wholly painted span that has damage, or the number of its slots.
    fn next_doubtful(wide: Wide, before: Slot) -> usize {
        let (Span { words, stride, .. }, mut start) = (before.span, before.start());
        for (index, word) in words.iter().enumerate().skip(before.index + 1) {
            start += stride;
            // SAFETY: the slot is only read, and the caller keeps its span from being released.
            let (memory, word) = (unsafe { SmallSlot::new(wide, start, *stride) }, Word(word.load(Acquire)));
            if word.is_unused() {
                continue;
            }
            let is_intact =
                if word.is_freed() { memory.is_all_pattern() } else { memory.zones_are_intact(word.size()) };
            if !is_intact {
                return index;
            }
        }
        words.len()
    }
);

/// The same rules for a wholly painted slot, as the fast paths need them.
#[derive(Clone, Copy)]
pub struct SmallSlot {
    wide: Wide,
    /// Where its head zone starts.
    head: usize,
    stride: usize,
    fill: Fill,
}

impl SmallSlot {
    /// # Safety
    /// A slot of this stride, at most [`WHOLLY_PAINTED`], has its block at `start` and is the caller's to
    /// hand out or to free. Sizes that are passed later fit the slot.
    #[inline(always)]
    pub unsafe fn new(wide: Wide, start: usize, stride: usize) -> Self {
        Self { wide, head: start - HEAD, stride, fill: Fill::of(start) }
    }

    #[inline(always)]
    fn tail_bytes(self, size: usize) -> usize {
        self.stride - HEAD - size
    }

    /// For a slot's first use. The rest of the block is left as the kernel gave it.
    #[inline(always)]
    pub fn paint_zones(self, size: usize) {
        let tail = (self.head + size) & !7;
        // SAFETY: within the slot. Starting a word or more early makes the tail a whole vector long.
        unsafe {
            (self.head as *mut u64).write(self.fill.0);
            vector::fill(tail, self.head + self.stride - tail, self.fill.0);
        }
    }

    #[inline(always)]
    pub fn is_all_pattern(self) -> bool {
        // SAFETY: the whole slot, and none is shorter than a vector.
        unsafe { self.wide.is_filled(self.head, self.stride, self.fill.0) }
    }

    #[inline(always)]
    pub fn zones_are_intact(self, size: usize) -> bool {
        let (end, length) = (self.head + self.stride, self.tail_bytes(size));
        // SAFETY: within the slot.
        unsafe {
            // Blocks under 256 bytes have at most a word more than a vector, so for them nothing branches on the size.
            holds(self.head, self.fill.0)
                && holds(end - length, self.fill.at(size))
                && (self.wide.count_back(end, self.fill.0) + size_of::<u64>() >= length
                    || length > WIDTH && self.wide.is_filled(end - (length & !7), length & !7, self.fill.0))
        }
    }

    #[inline(always)]
    pub fn paint(self) {
        // SAFETY: the whole slot.
        unsafe { self.wide.fill(self.head, self.stride, self.fill.0) };
    }
}
