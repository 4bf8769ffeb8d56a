//! From any address to its span, in two loads. A leaf covers 4 GiB and is made when first needed.

#![forbid(unsafe_code)]

use std::ops::Range;

use super::classes::GRANULE;
use super::span::Span;
use crate::arch::ADDRESS_BITS;
use crate::sys::zeroed::Lasting;

const LEAF_GRANULES: usize = 1 << 16;
const LEAVES: usize = ((1u64 << ADDRESS_BITS) / (LEAF_GRANULES as u64 * GRANULE as u64)) as usize;

type Leaf = [Lasting<Span>; LEAF_GRANULES];

static ROOT: [Lasting<Leaf>; LEAVES] = [const { Lasting::empty() }; _];

/// The heap's own memory, with no block in it at present.
pub static VACANT: Span = Span::marker();
/// A module may lie here.
pub static MODULE: Span = Span::marker();
/// CUDA's pinned or managed memory may lie here, and so may a module.
pub static CLAIMED: Span = Span::marker();

#[inline(always)]
pub fn span_at(address: usize) -> Option<&'static Span> {
    span_aliasing(address).filter(|_| (address as u64) < 1 << ADDRESS_BITS)
}

/// Ignores the bits that no address of a program has, for callers that go on to look for a slot there.
#[inline(always)]
pub fn span_aliasing(address: usize) -> Option<&'static Span> {
    let granule = address / GRANULE;
    let leaf = ROOT[granule / LEAF_GRANULES % LEAVES].get()?;
    leaf[granule % LEAF_GRANULES].get()
}

/// Like [`span_at`], for addresses that are the heap's.
pub fn heap_span_at(address: usize) -> Option<&'static Span> {
    span_at(address).filter(|span| !std::ptr::eq(*span, &MODULE) && !std::ptr::eq(*span, &CLAIMED))
}

pub fn is_claimed(address: usize) -> bool {
    span_at(address).is_some_and(|span| std::ptr::eq(span, &CLAIMED))
}

fn entries(range: Range<usize>) -> impl Iterator<Item = Option<&'static Lasting<Span>>> {
    let entry = |granule: usize| {
        let leaf = ROOT.get(granule / LEAF_GRANULES)?.get_or_make()?;
        Some(&leaf[granule % LEAF_GRANULES])
    };
    (range.start / GRANULE..range.end.div_ceil(GRANULE)).map(entry)
}

/// Sets the entries of granules that the heap has mapped. Returns false if there is no memory for a leaf.
pub fn assign(range: Range<usize>, span: Option<&'static Span>) -> bool {
    entries(range).all(|entry| entry.map(|entry| entry.set(span)).is_some())
}

/// Returns whether any entry was `from`.
fn replace(range: Range<usize>, from: Option<&'static Span>, to: Option<&'static Span>) -> bool {
    entries(range).flatten().filter(|entry| entry.replace(from, to)).count() > 0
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
