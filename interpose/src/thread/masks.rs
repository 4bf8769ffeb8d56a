//! Threads that block every signal. The kernel runs no handler for a fault whose signal is blocked, so
//! such a mask goes to the kernel with the faults' signals left open, and our handler acts as if they were not.
//!
//! Nothing is remembered: the kernel's mask itself says so, by a pattern that programs do not ask for.
//! So it survives `siglongjmp`, `swapcontext`, a handler's return, `fork` and `pthread_create`. A change
//! behind our back breaks the pattern, and the mask then means what it says.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, sigset_t};

use crate::heap::pool;
use crate::sys;

/// The kernel's set of signals, which is the first word of libc's.
pub type Mask = u64;

pub const fn bit(signal: i32) -> Mask {
    1 << (signal - 1)
}

pub const OPENED: Mask = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGFPE) | bit(SIGILL) | bit(SIGSYS);
/// A program that leaves `SIGSYS` open for itself, as well as the faults, leaves one of these open too.
const WITNESSES: Mask = bit(libc::SIGTRAP) | bit(libc::SIGABRT) | bit(libc::SIGSTKFLT) | bit(libc::SIGPWR);

const BLOCKS_FAULTS: &str =
    "SIGSEGV was blocked, which would make a guard page fatal, so plain loads went unchecked from then on.";

const UNUSED: u8 = 0;
const IN_USE: u8 = 1;
const GIVEN_UP: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNUSED);

pub fn of(set: &sigset_t) -> Mask {
    // SAFETY: a set is an array of words.
    unsafe { *std::ptr::from_ref(set).cast() }
}

pub fn update(set: &mut sigset_t, change: impl FnOnce(Mask) -> Mask) {
    // SAFETY: a set is an array of words, and any bits are one.
    unsafe { *std::ptr::from_mut(set).cast() = change(of(set)) }
}

pub fn to_set(mask: Mask) -> sigset_t {
    let mut set = sys::zeroed::value();
    update(&mut set, |_| mask);
    set
}

fn has_pattern(mask: Mask) -> bool {
    mask & (OPENED | WITNESSES) == WITNESSES
}

/// From now on every mask means what it says.
pub fn give_up() {
    close();
    STATE.store(GIVEN_UP, Relaxed);
}

/// What to give the kernel for a mask that the program asks for.
pub fn open(requested: Mask) -> Mask {
    if has_pattern(requested) {
        STATE.store(GIVEN_UP, Relaxed);
    }
    let blocks_all = !requested & (OPENED | WITNESSES) == 0;
    if blocks_all && STATE.compare_exchange(UNUSED, IN_USE, Relaxed, Relaxed) != Err(GIVEN_UP) {
        requested & !OPENED
    } else {
        requested
    }
}

pub fn is_opened(mask: Mask) -> bool {
    has_pattern(mask) && STATE.load(Relaxed) == IN_USE
}

/// What the program believes a mask of the kernel's to be.
pub fn meant(mask: Mask) -> Mask {
    if is_opened(mask) { mask | OPENED } else { mask }
}

fn applied(mask: Mask, how: i32, set: Mask) -> Mask {
    match how {
        SIG_BLOCK => mask | set,
        SIG_UNBLOCK => mask & !set,
        _ => set,
    }
}

/// Carries out `sigprocmask(how, set)`. `real` does so for the set that it is given, and returns the mask before.
pub fn change(how: i32, set: Mask, real: impl FnOnce(Mask) -> Option<Mask>) {
    // A set that is added or taken away is not a whole mask, and may look like anything.
    let given = if how == SIG_SETMASK || how == SIG_BLOCK && !has_pattern(set) { open(set) } else { set };
    let Some(before) = real(given) else { return };
    let (reached, wanted) = (applied(before, how, given), open(applied(meant(before), how, set)));
    if wanted & !before & bit(SIGSEGV) != 0 {
        pool::withdraw(BLOCKS_FAULTS);
    }
    for (how, difference) in [(SIG_BLOCK, wanted & !reached), (SIG_UNBLOCK, reached & !wanted)] {
        if difference != 0 {
            let _ = sys::signal_mask(how, difference);
        }
    }
}

/// Makes the calling thread's mask mean what it says. Returns whether it did not.
pub fn close() -> bool {
    STATE.load(Relaxed) == IN_USE
        && sys::signal_mask(SIG_BLOCK, 0).is_ok_and(is_opened)
        && sys::signal_mask(SIG_BLOCK, OPENED).is_ok()
}

/// Runs a call that hands the calling thread's mask to a new program.
pub fn while_closed<R>(call: impl FnOnce() -> R) -> R {
    let was_opened = close();
    let result = call();
    if was_opened && STATE.load(Relaxed) == IN_USE {
        let _ = sys::signal_mask(SIG_UNBLOCK, OPENED);
    }
    result
}

/// A program may have been started with faults blocked.
pub fn look_at_inherited() {
    if sys::signal_mask(SIG_BLOCK, 0).is_ok_and(|mask| mask & bit(SIGSEGV) != 0) {
        pool::withdraw(BLOCKS_FAULTS);
    }
}
