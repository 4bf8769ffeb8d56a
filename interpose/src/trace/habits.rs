//! Learns which calls of `fork` make children that only exec.
//!
//! The first child of each stack gets a trace of its own. If it soon execs, the later ones get a
//! [draft](super::draft), until one of them has to publish it. A server's workers never exec, so each has its trace
//! before it gives up its rights or goes idle. Children tell their parent through a page that all of them share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::arch::PAGE;
use crate::sys::memory::{self, READ_WRITE};

/// An entry has a stack's hash, with one of these in its lowest bits.
const EXECS: u32 = 1;
const STAYS: u32 = 2;
const HABIT: u32 = EXECS | STAYS;

type Entries = [AtomicU32; PAGE / size_of::<u32>()];

static SHARED: AtomicUsize = AtomicUsize::new(0);
/// The hash of the stack that forked this process, or 0.
static ORIGIN: AtomicU32 = AtomicU32::new(0);
static WILL_EXEC: AtomicBool = AtomicBool::new(false);

/// What the parent knows of a fork.
#[derive(Clone, Copy, Default)]
pub struct Expectation {
    origin: u32,
    will_exec: bool,
}

fn entry(origin: u32) -> Option<&'static AtomicU32> {
    // SAFETY: it is null, or a page that stays mapped and that every process treats as atomics.
    let entries = unsafe { (SHARED.load(Relaxed) as *const Entries).as_ref() }?;
    (origin != 0).then(|| &entries[(origin >> 16) as usize % entries.len()])
}

/// For a thread that is about to fork, while no other does.
pub fn expect(stack_hash: u64) -> Expectation {
    if SHARED.load(Relaxed) == 0 {
        // SAFETY: without MAP_FIXED nothing is replaced.
        let page = unsafe { memory::map_at(0, PAGE, READ_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1) };
        SHARED.store(page.unwrap_or(0), Relaxed);
    }
    let origin = (stack_hash >> 32) as u32 & !HABIT;
    Expectation { origin, will_exec: entry(origin).is_some_and(|entry| entry.load(Relaxed) == origin | EXECS) }
}

pub fn in_forked_child(expectation: Expectation) {
    ORIGIN.store(expectation.origin, Relaxed);
    WILL_EXEC.store(expectation.will_exec, Relaxed);
}

/// Whether this process is a child that its parent expected to exec.
pub fn will_exec() -> bool {
    WILL_EXEC.load(Relaxed)
}

/// This process is about to exec, and has hardly done anything else.
pub fn note_exec() {
    let origin = ORIGIN.load(Relaxed);
    if let Some(entry) = entry(origin) {
        let _ = entry.compare_exchange(0, origin | EXECS, Relaxed, Relaxed);
    }
}

pub fn note_stay() {
    let origin = ORIGIN.load(Relaxed);
    if let Some(entry) = entry(origin) {
        entry.store(origin | STAYS, Relaxed);
    }
}
