//! The mappings that the heap has gained and lost, until a thread puts them into its trace.
//!
//! Whoever has asked the heap for anything drains the journal before logging the result. So a mapping comes
//! before every block in it, whichever thread made it. A lost one stays mapped until it has been logged, so
//! nothing else can have its addresses before that.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::granules::Granules;
use crate::sys::lock::{Guard, Lock};
use crate::sys::memory;

pub enum Change {
    Mapped(Range<usize>),
    Unmapped(Range<usize>),
}

pub struct Journal(Vec<Change>);

/// Taken last of the heap's locks.
static JOURNAL: Lock<Journal> = Lock::new(Journal(Vec::new()));
/// Stays set until the changes have been logged, so that other threads wait for that.
static HAS_CHANGES: AtomicBool = AtomicBool::new(false);

/// Returns false in a signal handler that has interrupted the lock's holder.
fn add(change: Change) -> bool {
    let Some(mut journal) = JOURNAL.lock() else { return false };
    journal.0.push(change);
    HAS_CHANGES.store(true, Release);
    true
}

pub(super) fn mapped(range: Range<usize>) {
    add(Change::Mapped(range));
}

pub(super) fn unmap(mapping: Granules) {
    if !add(Change::Unmapped(mapping.range())) {
        // SAFETY: its owner has given the mapping up, and no journal has it to unmap again.
        unsafe { memory::unmap(mapping.range()) };
    }
}

#[inline]
pub fn drain(log: impl FnMut(&Change)) {
    if HAS_CHANGES.load(Acquire)
        && let Some(mut journal) = JOURNAL.lock()
    {
        journal.drain(log);
    }
}

impl Journal {
    #[cold]
    fn drain(&mut self, mut log: impl FnMut(&Change)) {
        for change in self.0.drain(..) {
            log(&change);
            if let Change::Unmapped(range) = change {
                // SAFETY: only `unmap` adds these, for ranges that nothing uses, and each is drained once.
                unsafe { memory::unmap(range) };
            }
        }
        HAS_CHANGES.store(false, Release);
    }
}

/// For the time of a fork.
pub(super) fn hold() -> Option<Guard<'static, Journal>> {
    JOURNAL.lock()
}
