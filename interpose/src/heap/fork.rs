//! What a forked child gets of the heap.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::arena::{self, Arena};
use super::bins::{self, Bins};
use super::central::{CENTRAL, Central};
use super::classes::GRANULE;
use super::journal::{self, Journal};
use super::span::Span;
use super::{table, zones};
use crate::sys::lock::Guard;
use crate::sys::memory::{self, Hint};

/// Every lock of the heap, in the order in which they are taken.
pub struct Locks {
    _pools: Vec<Guard<'static, Option<Bins>>>,
    _arenas: Vec<Guard<'static, Arena>>,
    _central: Option<Guard<'static, Central>>,
    _journal: Option<Guard<'static, Journal>>,
}

/// The caller keeps threads from making new states meanwhile.
pub fn lock_all() -> Locks {
    Locks {
        _pools: bins::POOLS.iter().filter_map(|pool| pool.lock()).collect(),
        _arenas: arena::all().filter_map(|arena| arena.lock()).collect(),
        _central: CENTRAL.lock(),
        _journal: journal::hold(),
    }
}

/// The program asks that its children get holes or zeros in place of these pages, as RDMA libraries do.
pub fn withhold(range: Range<usize>) {
    let granules = (range.start / GRANULE..range.end.div_ceil(GRANULE)).map(|granule| granule * GRANULE);
    for span in granules.map_while(table::heap_span_at) {
        span.is_withheld.store(true, Relaxed);
        // The advice would move with the pages to another block.
        zones::expect_protection();
    }
}

/// Whether this process may lack some of the span's pages, so that the heap must not look at them.
pub fn may_have_holes(span: &Span) -> bool {
    span.is_withheld.load(Relaxed) && span.is_inherited()
}

/// For a span that is being released. Returns whether its memory is fit for other blocks.
pub(super) fn stop_withholding(span: &Span) -> bool {
    if !span.is_withheld.load(Relaxed) {
        return true;
    }
    // A kernel that knows no wiping has done none.
    let _ = memory::hint(span.memory.get(), Hint::KeepOnFork);
    !may_have_holes(span) && memory::hint(span.memory.get(), Hint::Inherit).is_ok()
}
