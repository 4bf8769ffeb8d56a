//! What the program believes is installed for each fatal signal, and what really is.
//!
//! The kernel keeps the program's mask and most of its flags. Which of our two entry points it has says
//! whether the program has a handler, so a `vfork` child can reset signals without touching shared state.

use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};

use libc::{SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, sigaction};

use super::handler;
use crate::arch::signal_frame::signal_entry_point;
use crate::loader::symbols::real;

const WATCHED: [i32; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];
/// The flags that we set or emulate.
const OUR_FLAGS: i32 = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;

struct Wish {
    handler: AtomicUsize,
    handler_flags: AtomicI32,
    default_flags: AtomicI32,
}

static WISHES: [Wish; 32] = [const {
    Wish { handler: AtomicUsize::new(0), handler_flags: AtomicI32::new(0), default_flags: AtomicI32::new(0) }
}; _];

signal_entry_point!(in_place_of_default, handler::on_unhandled);
signal_entry_point!(in_front_of_handler, handler::on_handled);

fn entry_points() -> [usize; 2] {
    [in_place_of_default, in_front_of_handler].map(|entry: extern "C" fn()| entry as usize)
}

pub fn is_watched(signal: i32) -> bool {
    WATCHED.contains(&signal)
}

fn default_action() -> sigaction {
    // SAFETY: all zero is SIG_DFL with no flags.
    unsafe { std::mem::zeroed() }
}

/// Sets the kernel's action if one is given, and returns the one that it had.
fn exchange(signal: i32, new: Option<&sigaction>) -> sigaction {
    let mut old = default_action();
    // SAFETY: both are null or valid, and the signal is, so errno stays.
    unsafe {
        real!(c"sigaction").call([
            signal as usize,
            new.map_or(0, |new| std::ptr::from_ref(new) as usize),
            &raw mut old as usize,
        ])
    };
    old
}

/// What to install in order to carry out the program's `action`.
pub fn wrap(signal: i32, action: &sigaction) -> sigaction {
    let (wish, [for_default, for_handler]) = (&WISHES[signal as usize], entry_points());
    let mut flags = action.sa_flags & !OUR_FLAGS | SA_SIGINFO | SA_ONSTACK;
    let entry = match action.sa_sigaction {
        // An ignored signal stays ignored across exec only if the kernel knows.
        known if [SIG_IGN, for_default, for_handler].contains(&known) => return *action,
        SIG_DFL => {
            wish.default_flags.store(action.sa_flags, Relaxed);
            for_default
        }
        handler => {
            wish.handler.store(handler, Relaxed);
            wish.handler_flags.store(action.sa_flags, Relaxed);
            // An abort's handler is called and not jumped to, so it must be on the right stack from the start.
            if signal == libc::SIGABRT {
                flags &= action.sa_flags | !SA_ONSTACK;
            }
            for_handler
        }
    };
    sigaction { sa_sigaction: entry, sa_flags: flags, ..*action }
}

/// What the program believes the kernel's `action` to be.
pub fn unwrap(signal: i32, action: &sigaction) -> sigaction {
    let (wish, [for_default, for_handler]) = (&WISHES[signal as usize], entry_points());
    let (handler, flags) = match action.sa_sigaction {
        entry if entry == for_default => (SIG_DFL, wish.default_flags.load(Relaxed)),
        entry if entry == for_handler => (wish.handler.load(Relaxed), wish.handler_flags.load(Relaxed)),
        _ => return *action,
    };
    sigaction { sa_sigaction: handler, sa_flags: action.sa_flags & !OUR_FLAGS | flags & OUR_FLAGS, ..*action }
}

/// The handler that the program believes `entry` to be.
pub fn unwrap_handler(signal: i32, entry: usize) -> usize {
    unwrap(signal, &sigaction { sa_sigaction: entry, ..default_action() }).sa_sigaction
}

/// Wraps whatever has just been installed behind our back.
pub fn adopt(signal: i32) {
    exchange(signal, Some(&wrap(signal, &exchange(signal, None))));
}

pub fn install() {
    for signal in WATCHED {
        let before = exchange(signal, Some(&wrap(signal, &default_action())));
        if before.sa_sigaction != SIG_DFL {
            exchange(signal, Some(&wrap(signal, &before)));
        }
    }
}

pub fn is_ours(signal: i32) -> bool {
    entry_points().contains(&exchange(signal, None).sa_sigaction)
}

/// The program's handler and its flags. A one-shot handler is used up.
pub fn take_handler(signal: i32) -> (usize, i32) {
    let wish = &WISHES[signal as usize];
    let (handler, flags) = (wish.handler.load(Relaxed), wish.handler_flags.load(Relaxed));
    if flags & SA_RESETHAND != 0 {
        exchange(
            signal,
            Some(&wrap(signal, &sigaction { sa_sigaction: SIG_DFL, ..unwrap(signal, &exchange(signal, None)) })),
        );
    }
    (handler, flags)
}

pub fn restore_default(signal: i32) {
    exchange(signal, Some(&default_action()));
}
