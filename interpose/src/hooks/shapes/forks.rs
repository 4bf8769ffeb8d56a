//! Calls that fork without running the fork handlers, or that change what a child gets.

use crate::env::epoch;
use crate::hooks::boundary::{Invocation, Next, Pointer, Probe};
use crate::{heap, trace};

pub fn fork(_: &Invocation) -> Next {
    trace::publish();
    epoch::expect_fork();
    Next::Forward
}

pub fn clone(call: &Invocation, flags: i32) -> Next {
    if flags & libc::CLONE_VM == 0 {
        return fork(call);
    }
    trace::publish();
    Next::Forward
}

/// `clone3`'s structure starts with its flags.
pub fn clone_by_structure(call: &Invocation, structure: Pointer) -> Next {
    Probe::default().load(structure).map_or(Next::Forward, |flags: u64| clone(call, flags as i32))
}

pub fn advise(_: &Invocation, start: usize, length: usize, advice: i32) -> Next {
    if [libc::MADV_DONTFORK, libc::MADV_WIPEONFORK].contains(&advice) {
        heap::fork::withhold(start..start.saturating_add(length));
    }
    Next::Forward
}
