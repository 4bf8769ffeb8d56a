//! Counts a faulty call that has been reported before, without a lock, a system call or a description.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::sys::table::SPREAD;
use crate::sys::zeroed::Lasting;

const PLACE_BITS: u32 = 13;
const PLACES: usize = 1 << PLACE_BITS;
/// Later calls are found again by their descriptions.
const MOST_REMEMBERED: usize = PLACES / 2;

struct Repeat {
    key: u64,
    /// The finding's count in the trace, if it is there.
    total: Option<&'static AtomicU64>,
}

/// An open hash table, from which only a fork removes anything.
static REPEATS: [Lasting<Repeat>; PLACES] = [const { Lasting::empty() }; PLACES];
static REMEMBERED: AtomicUsize = AtomicUsize::new(0);

fn places_for(key: u64) -> impl Iterator<Item = &'static Lasting<Repeat>> {
    let first = (key.wrapping_mul(SPREAD) >> (u64::BITS - PLACE_BITS)) as usize;
    (first..first + PLACES).map(|place| &REPEATS[place % PLACES])
}

/// Returns whether the call is known, and has been counted.
pub fn count(key: u64) -> bool {
    let Some(repeat) = places_for(key).map_while(Lasting::get).find(|repeat| repeat.key == key) else { return false };
    if let Some(total) = repeat.total {
        total.fetch_add(1, Relaxed);
    }
    true
}

pub fn remember(key: u64, total: Option<&'static AtomicU64>) {
    if REMEMBERED.fetch_add(1, Relaxed) < MOST_REMEMBERED {
        let repeat = &*Box::leak(Box::new(Repeat { key, total }));
        places_for(key).any(|place| place.replace(None, Some(repeat)));
    }
}

/// In a forked child, which cannot reach its parent's counts.
pub fn forget() {
    if REMEMBERED.swap(0, Relaxed) > 0 {
        REPEATS.iter().for_each(|place| place.set(None));
    }
}
