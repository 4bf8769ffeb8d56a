//! From any address to its span, in two loads. A leaf covers 4 GiB and is made when first needed.

use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::classes::GRANULE;
use super::span::Span;
use crate::sys::arena;

const LEAF_GRANULES: usize = 1 << 16;
const LEAVES: usize = 1 << 15;

type Leaf = [AtomicPtr<Span>; LEAF_GRANULES];

static ROOT: [AtomicPtr<Leaf>; LEAVES] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

/// The heap's own memory, with no block in it at present.
pub static VACANT: Span = Span::marker();
/// A module may lie here.
pub static MODULE: Span = Span::marker();
/// CUDA's pinned or managed memory may lie here, and so may a module.
pub static CLAIMED: Span = Span::marker();

#[inline(always)]
pub fn span_at(address: usize) -> Option<&'static Span> {
    span_aliasing(address).filter(|_| address < LEAVES * LEAF_GRANULES * GRANULE)
}

/// Ignores the bits that no address of a program has, for callers that go on to look for a slot there.
#[inline(always)]
pub fn span_aliasing(address: usize) -> Option<&'static Span> {
    let granule = address / GRANULE;
    // SAFETY: neither leaves nor descriptors are ever freed.
    unsafe {
        ROOT[granule / LEAF_GRANULES % LEAVES].load(Acquire).as_ref()?[granule % LEAF_GRANULES].load(Acquire).as_ref()
    }
}

/// Like [`span_at`], for addresses that are the heap's.
pub fn heap_span_at(address: usize) -> Option<&'static Span> {
    span_at(address).filter(|span| !std::ptr::eq(*span, &MODULE) && !std::ptr::eq(*span, &CLAIMED))
}

pub fn is_claimed(address: usize) -> bool {
    span_at(address).is_some_and(|span| std::ptr::eq(span, &CLAIMED))
}

fn entries(range: Range<usize>) -> impl Iterator<Item = Option<&'static AtomicPtr<Span>>> {
    let entry = |granule: usize| {
        arena::get_or_make(ROOT.get(granule / LEAF_GRANULES)?).map(|leaf| &leaf[granule % LEAF_GRANULES])
    };
    (range.start / GRANULE..range.end.div_ceil(GRANULE)).map(entry)
}

fn pointer(span: Option<&'static Span>) -> *mut Span {
    span.map_or(std::ptr::null_mut(), |span| std::ptr::from_ref(span).cast_mut())
}

/// Sets the entries of granules that the heap has mapped. Returns false if there is no memory for a leaf.
pub fn assign(range: Range<usize>, span: Option<&'static Span>) -> bool {
    entries(range).all(|entry| entry.map(|entry| entry.store(pointer(span), Release)).is_some())
}

/// Returns whether any entry was `from`.
fn replace(range: Range<usize>, from: Option<&'static Span>, to: Option<&'static Span>) -> bool {
    let replaced =
        |entry: &&AtomicPtr<Span>| entry.compare_exchange(pointer(from), pointer(to), Release, Relaxed).is_ok();
    entries(range).flatten().filter(replaced).count() > 0
}

pub fn mark_module(range: Range<usize>) {
    replace(range, None, Some(&MODULE));
}

/// Returns whether some of the range had been taken for a module's.
pub fn claim(range: Range<usize>) -> bool {
    replace(range.clone(), None, Some(&CLAIMED));
    replace(range, Some(&MODULE), Some(&CLAIMED))
}

/// Granules at the range's ends may hold other claimed memory, and stay claimed.
pub fn release_claim(range: Range<usize>) {
    replace(range.start.next_multiple_of(GRANULE)..range.end / GRANULE * GRANULE, Some(&CLAIMED), None);
}
