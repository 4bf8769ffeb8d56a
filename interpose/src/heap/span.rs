//! A span is a run of granules that holds equal slots, or one large block.
//!
//! Descriptors are reused but never freed, and keep their stride and words for life. So a reader that
//! races with a span's release, which only a faulty program can make it do, still reads valid memory.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use cutrace_format::fit::Bounds;

use super::arena::Membership;
use super::classes::{self, STRIDES};
use super::granules::Granules;
use super::guarding::Guarding;
use super::word::Word;
use crate::env::{epoch, generation};
use crate::sys::list::List;
use crate::sys::zeroed::forever;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Small {
        class: u8,
    },
    Large,
    /// A large block between inaccessible pages.
    Guarded,
    /// Stands in the table for granules that hold no blocks.
    Marker,
}

/// A range that is read without a lock.
#[derive(Default)]
pub struct SharedRange(AtomicUsize, AtomicUsize);

impl SharedRange {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0), AtomicUsize::new(0))
    }

    pub fn get(&self) -> Range<usize> {
        self.0.load(Relaxed)..self.1.load(Relaxed)
    }

    fn set(&self, range: Range<usize>) {
        self.0.store(range.start, Relaxed);
        self.1.store(range.end, Relaxed);
    }
}

#[repr(align(64))]
struct CacheLine;

/// The fields that a lookup needs come first, in one cache line.
#[repr(C, align(64))]
pub struct Span {
    /// The first block's address.
    origin: AtomicUsize,

    /// 2^64 over the stride, which turns an offset into an index with a multiplication; 0 where there is one slot.
    reciprocal: u64,
    pub stride: usize,
    pub words: &'static [AtomicU64],
    /// A large block's size, which does not fit its word.
    large_size: AtomicUsize,
    pub kind: Kind,
    is_active: AtomicBool,
    _line: [CacheLine; 0],
    /// Returning a slot needs only this line.
    pub membership: Membership,
    /// The span's granules.
    pub memory: SharedRange,
    /// The part of them that can be touched.
    pub open: SharedRange,
    is_direct: AtomicBool,
    /// The program has asked that its children not get some of the pages.
    pub is_withheld: AtomicBool,
    /// The trace generation in which the span was last set up.
    generation: AtomicU32,
    pub guarding: Guarding,
}

static ALL: List<Span> = List::new();

/// Every descriptor that is in use.
pub fn all() -> impl Iterator<Item = &'static Span> {
    ALL.iter().filter(|span| span.is_active())
}

impl Span {
    pub const fn marker() -> Self {
        Self {
            origin: AtomicUsize::new(0),
            is_active: AtomicBool::new(false),
            reciprocal: 0,
            stride: 0,
            words: &[],
            large_size: AtomicUsize::new(0),
            kind: Kind::Marker,
            memory: SharedRange::new(),
            open: SharedRange::new(),
            is_direct: AtomicBool::new(false),
            is_withheld: AtomicBool::new(false),
            generation: AtomicU32::new(0),
            guarding: Guarding::new(),
            _line: [],
            membership: Membership::NONE,
        }
    }

    /// Makes an idle descriptor.
    pub fn new(kind: Kind) -> Option<&'static Self> {
        let (stride, slots) = match kind {
            Kind::Small { class } => (STRIDES[usize::from(class)], classes::shape(class.into()).slots),
            _ => (0, 1),
        };
        let reciprocal = u64::MAX.checked_div(stride as u64).map_or(0, |quotient| quotient + 1);
        let membership = if stride == 0 { Membership::NONE } else { Membership::new(slots)? };
        Some(ALL.push(Self { reciprocal, stride, words: forever(slots)?, kind, membership, ..Self::marker() }))
    }

    /// Puts the descriptor to use, with all its words zero. `open` and `origin` are offsets in the memory.
    pub fn activate(&'static self, memory: Granules, open: Range<usize>, origin: usize) {
        let (start, slots_bytes) = (memory.start(), self.words.len() * self.stride);
        assert!(open.end <= memory.len() && origin + slots_bytes <= memory.len());
        self.memory.set(memory.range());
        self.open.set(start + open.start..start + open.end);
        self.is_direct.store(memory.is_direct(), Relaxed);
        self.is_withheld.store(false, Relaxed);
        self.generation.store(generation::of_trace(), Relaxed);
        self.origin.store(start + origin, Relaxed);
        self.is_active.store(true, Release);
        super::table::assign(memory.range(), Some(self));
    }

    /// Takes the descriptor out of use, and gives back its memory unless it had none.
    pub fn retire(&self) -> Option<Granules> {
        if !self.is_active.swap(false, Release) {
            return None;
        }
        super::table::assign(self.memory.get(), Some(&super::table::VACANT));
        self.words.iter().for_each(|word| word.store(0, Relaxed));
        // SAFETY: `activate` took these granules over, and the swap lets only one caller have them back.
        Some(unsafe { Granules::new(self.memory.get(), false, self.is_direct()) })
    }

    pub fn is_active(&self) -> bool {
        self.is_active.load(Acquire)
    }

    /// Whether the memory is a mapping of its own instead of part of a segment.
    pub fn is_direct(&self) -> bool {
        self.is_direct.load(Relaxed)
    }

    /// Whether it was set up before this process was forked.
    pub fn is_inherited(&self) -> bool {
        self.generation.load(Relaxed) != generation::of_trace() || epoch::is_in_new_process()
    }

    pub fn set_large_size(&self, size: usize) {
        self.large_size.store(size, Relaxed);
    }

    /// The slot whose block starts at or before `address`, and how far before. Before a large block, that wraps around.
    #[inline(always)]
    pub fn locate(&'static self, address: usize) -> Option<(Slot, usize)> {
        let offset = address.wrapping_sub(self.origin.load(Relaxed));
        let index = ((offset as u128 * u128::from(self.reciprocal)) >> 64) as usize;
        Some((self.slot(index)?, offset - index * self.stride))
    }

    pub fn slot_at(&'static self, address: usize) -> Option<Slot> {
        self.locate(address).filter(|(_, offset)| *offset <= address).map(|(slot, _)| slot)
    }

    #[inline(always)]
    pub fn slot(&'static self, index: usize) -> Option<Slot> {
        Some(Slot { span: self, index, word: self.words.get(index)? })
    }

    pub fn slots(&'static self) -> impl DoubleEndedIterator<Item = Slot> {
        (0..self.words.len()).filter_map(|index| self.slot(index))
    }

    /// The bytes that may be touched from `address` on: 0 unless it is in a live block.
    #[inline(always)]
    pub fn room(&'static self, address: usize) -> usize {
        let Some((slot, offset)) = self.locate(address) else { return 0 };
        let word = slot.word();
        if word.is_freed() { 0 } else { slot.size_by(word).saturating_sub(offset) }
    }

    /// Whether `address` is in a live block or at its end, with that much room.
    #[inline(always)]
    pub fn holds(&'static self, address: usize, length: usize) -> bool {
        self.locate(address).is_some_and(|(slot, offset)| {
            let word = slot.word();
            !word.is_freed() && slot.size_by(word).checked_sub(offset).is_some_and(|room| length <= room)
        })
    }

    /// The nearest slots in use whose blocks start at or before `address`, and after it.
    pub fn neighbours(&'static self, address: usize) -> (Option<Slot>, Option<Slot>) {
        let past = if address < self.origin.load(Relaxed) {
            0
        } else {
            self.slot_at(address).map_or(self.words.len(), |slot| slot.index + 1)
        };
        let in_use = |index| self.slot(index).filter(|slot| !slot.word().is_unused());
        ((0..past).rev().find_map(in_use), (past..self.words.len()).find_map(in_use))
    }
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub span: &'static Span,
    pub index: usize,
    word: &'static AtomicU64,
}

impl Slot {
    #[inline(always)]
    pub fn word(self) -> Word {
        Word(self.word.load(Acquire))
    }

    #[inline(always)]
    pub fn prefetch_word(self) {
        crate::arch::vector::prefetch_line(self.word.as_ptr() as usize);
    }

    /// Zones are painted before this is called, so that a sweep on another thread never sees half a change.
    #[inline(always)]
    pub fn set_word(self, word: Word) {
        self.word.store(word.0, Release);
    }

    /// Of several threads that free a block at once, this succeeds for one.
    #[inline(always)]
    pub fn set_word_if_live(self, new: Word) -> bool {
        self.word.fetch_update(AcqRel, Acquire, |old| Word(old).is_live().then_some(new.0)).is_ok()
    }

    pub fn excuse(self) {
        let _ = self.word.fetch_update(Relaxed, Relaxed, |word| (word != 0).then_some(Word(word).excused().0));
    }

    /// Keeps a live block's free off the fast path.
    pub fn watch(self) {
        let _ = self.word.fetch_update(Relaxed, Relaxed, |word| Some(Word(word).watched().0));
        self.keep_pages();
    }

    /// Keeps a sampled block that is live from being shut when it is freed. A device may hold on to its pages.
    pub fn keep_pages(self) {
        if self.span.guarding.ticket().is_some() && self.word().is_live() {
            self.span.guarding.keeps_pages.store(true, Relaxed);
        }
    }

    /// Whether it is a guarded block on which a load or a store has been reported.
    pub fn has_stopped_an_access(self) -> bool {
        self.span.guarding.faults.load(Relaxed) > 0
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.span.origin.load(Relaxed) + self.index * self.span.stride
    }

    #[inline(always)]
    fn size_by(self, word: Word) -> usize {
        self.span.large_size.load(Relaxed) + word.size()
    }

    pub fn size(self) -> usize {
        self.size_by(self.word())
    }

    pub fn range(self) -> Range<usize> {
        self.start()..self.start() + self.size()
    }

    pub fn bounds(self) -> Bounds {
        Bounds { start: self.start() as u64, size: self.size() as u64, freed: self.word().is_freed() }
    }

    /// The slot `step` places on, if it has ever been used.
    pub fn beside(self, step: isize) -> Option<Slot> {
        self.span.slot(self.index.checked_add_signed(step)?).filter(|slot| !slot.word().is_unused())
    }

    pub fn snapshot(self) -> Block {
        Block { start: self.start(), size: self.size(), word: self.word() }
    }
}

/// What a slot held at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Block {
    pub start: usize,
    pub size: usize,
    pub word: Word,
}
