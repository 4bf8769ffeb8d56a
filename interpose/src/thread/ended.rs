//! The stacks of ended threads. glibc keeps them mapped, full of stale pointers that a leak search must not follow.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::arch::PAGE;
use crate::env::{config, locals};
use crate::sys::lock::Lock;
use crate::sys::memory::read_available;

const MOST_STACKS: usize = 1 << 16;
const DESCRIPTOR_BYTES: usize = PAGE / 2;

/// Each one's lowest address, by its top.
static STACKS: Lock<BTreeMap<usize, usize>> = Lock::new(BTreeMap::new());

pub(super) fn note_own_stack() {
    if config::options().leaks
        && let Some(mut stacks) = STACKS.lock()
        && stacks.len() < MOST_STACKS
    {
        let own = locals::stack();
        stacks.insert(own.end, own.start);
    }
}

/// Whether the descriptor at the top of a stack is still there, and belongs to no running thread.
fn is_still_ended(top: usize) -> bool {
    let descriptor = read_available(top, DESCRIPTOR_BYTES);
    if descriptor.len() < DESCRIPTOR_BYTES || !descriptor.starts_with(&top.to_ne_bytes()) {
        return false;
    }
    let mut clock = 0;
    // SAFETY: it is readable and starts with its own address, as a descriptor does. The call reads only its id.
    unsafe { libc::pthread_getcpuclockid(top as libc::pthread_t, &mut clock) != 0 }
}

/// Those that no new thread has taken over.
pub fn stacks() -> Vec<Range<usize>> {
    let Some(stacks) = STACKS.try_lock() else { return Vec::new() };
    stacks.iter().filter(|(top, _)| is_still_ended(**top)).map(|(top, lowest)| *lowest..*top).collect()
}
