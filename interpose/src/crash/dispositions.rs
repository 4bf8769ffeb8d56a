//! What the program believes is installed for each fatal signal, and what really is.
//!
//! The kernel keeps the program's mask and most of its flags. Which of our entry points it has says what
//! the program asked for, so a `vfork` child can reset signals without touching shared state.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};

use libc::{SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sigaction};

use super::{handler, termination};
use crate::arch::signal_frame::signal_entry_point;
use crate::loader::symbols::real;
use crate::sys::zeroed;
use crate::thread::masks;

const CRASHES: [i32; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];
/// An instruction raises these, and does so again if it is run again. Ignoring them does not stop that.
pub const FAULTS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
/// The flags that we set or emulate.
const OUR_FLAGS: i32 = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_RESTART;

/// What the program has asked for, for one signal.
struct Requested {
    handler: AtomicUsize,
    handler_flags: AtomicI32,
    /// Those that came with `SIG_DFL` or `SIG_IGN`.
    default_flags: AtomicI32,
}

static REQUESTED: [Requested; 32] = [const {
    Requested { handler: AtomicUsize::new(0), handler_flags: AtomicI32::new(0), default_flags: AtomicI32::new(0) }
}; _];

static MAY_IGNORE_A_FAULT: AtomicBool = AtomicBool::new(false);

signal_entry_point!(in_place_of_default, handler::on_unhandled);
signal_entry_point!(in_place_of_ignoring, handler::on_ignored);
signal_entry_point!(in_front_of_handler, handler::on_handled);

fn entry_points() -> [usize; 3] {
    [in_place_of_default, in_place_of_ignoring, in_front_of_handler].map(|entry: extern "C" fn()| entry as usize)
}

pub fn is_watched(signal: i32) -> bool {
    CRASHES.contains(&signal) || termination::includes(signal)
}

/// All zero is `SIG_DFL` with no flags.
fn default_action() -> sigaction {
    zeroed::value()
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

/// What to install in order to carry out the program's `action`, for any signal.
pub fn wrap(signal: i32, action: &sigaction) -> sigaction {
    if signal == libc::SIGSYS && action.sa_sigaction != SIG_DFL {
        crate::thread::summons::stop_ignoring();
    }
    let mut action = *action;
    // The kernel adds a handler's own signal to its mask, which would break the pattern.
    if (1..=u64::BITS as i32).contains(&signal) && masks::bit(signal) & masks::OPENED == 0 {
        masks::update(&mut action.sa_mask, masks::open);
    }
    if !is_watched(signal) || entry_points().contains(&action.sa_sigaction) {
        return action;
    }
    let (requested, [for_default, for_ignoring, for_handler]) = (&REQUESTED[signal as usize], entry_points());
    let (entry, flags) = match action.sa_sigaction {
        other if termination::includes(signal) && (other != SIG_DFL || !termination::is_handled()) => return action,
        SIG_IGN if !FAULTS.contains(&signal) => return action,
        none @ (SIG_DFL | SIG_IGN) => {
            requested.default_flags.store(action.sa_flags, Relaxed);
            MAY_IGNORE_A_FAULT.fetch_or(none == SIG_IGN, Relaxed);
            (if none == SIG_IGN { for_ignoring } else { for_default }, SA_ONSTACK | SA_RESTART)
        }
        handler => {
            requested.handler.store(handler, Relaxed);
            requested.handler_flags.store(action.sa_flags, Relaxed);
            // An abort's handler is called and not jumped to, so it must be on the right stack from the start.
            let on_stack = if signal == libc::SIGABRT { action.sa_flags & SA_ONSTACK } else { SA_ONSTACK };
            (for_handler, on_stack | action.sa_flags & SA_RESTART)
        }
    };
    sigaction { sa_sigaction: entry, sa_flags: action.sa_flags & !OUR_FLAGS | SA_SIGINFO | flags, ..action }
}

/// What the program believes the kernel's `action` to be, for any signal.
pub fn unwrap(signal: i32, action: &sigaction) -> sigaction {
    let mut action = *action;
    masks::update(&mut action.sa_mask, masks::meant);
    let Some(requested) = REQUESTED.get(signal as usize) else { return action };
    let [for_default, for_ignoring, for_handler] = entry_points();
    let (handler, flags) = match action.sa_sigaction {
        entry if entry == for_default => (SIG_DFL, requested.default_flags.load(Relaxed)),
        entry if entry == for_ignoring => (SIG_IGN, requested.default_flags.load(Relaxed)),
        entry if entry == for_handler => (requested.handler.load(Relaxed), requested.handler_flags.load(Relaxed)),
        _ => return action,
    };
    sigaction { sa_sigaction: handler, sa_flags: action.sa_flags & !OUR_FLAGS | flags & OUR_FLAGS, ..action }
}

/// An ignored signal stays ignored across exec only if the kernel knows. It is left knowing, since another
/// thread may be starting a program too.
pub fn reveal_ignored() {
    for signal in FAULTS.into_iter().filter(|_| MAY_IGNORE_A_FAULT.load(Relaxed)) {
        let action = unwrap(signal, &exchange(signal, None));
        if action.sa_sigaction == SIG_IGN {
            exchange(signal, Some(&action));
        }
    }
}

/// The signals that the kernel blocks as it enters our handler.
pub fn added_mask(signal: i32) -> masks::Mask {
    masks::of(&exchange(signal, None).sa_mask) | masks::bit(signal)
}

/// The handler that the program believes `entry` to be.
pub fn unwrap_handler(signal: i32, entry: usize) -> usize {
    unwrap(signal, &sigaction { sa_sigaction: entry, ..default_action() }).sa_sigaction
}

/// Wraps whatever has just been installed behind our back.
pub fn adopt(signal: i32) {
    let installed = exchange(signal, None);
    let wrapped = wrap(signal, &unwrap(signal, &installed));
    if wrapped.sa_sigaction != installed.sa_sigaction {
        exchange(signal, Some(&wrapped));
    }
}

pub fn install() {
    for signal in CRASHES {
        let before = exchange(signal, Some(&wrap(signal, &default_action())));
        match before.sa_sigaction {
            SIG_DFL => {}
            // A program is left to see what it has inherited, by whatever means it looks.
            SIG_IGN => _ = exchange(signal, Some(&before)),
            _ => _ = exchange(signal, Some(&wrap(signal, &before))),
        }
    }
}

pub fn is_ours(signal: i32) -> bool {
    entry_points().contains(&exchange(signal, None).sa_sigaction)
}

/// The program's handler and its flags. A one-shot handler is used up.
pub fn take_handler(signal: i32) -> (usize, i32) {
    let requested = &REQUESTED[signal as usize];
    let (handler, flags) = (requested.handler.load(Relaxed), requested.handler_flags.load(Relaxed));
    if flags & SA_RESETHAND != 0 {
        let reset = sigaction { sa_sigaction: SIG_DFL, ..unwrap(signal, &exchange(signal, None)) };
        exchange(signal, Some(&wrap(signal, &reset)));
    }
    (handler, flags)
}

pub fn restore_default(signal: i32) {
    exchange(signal, Some(&default_action()));
}
