//! Puts a thread back into the system call that our signal has interrupted.
//!
//! | The call | Goes on |
//! |---|---|
//! | `poll`, a relative sleep or futex wait | By `restart_syscall`, to its first deadline |
//! | `epoll_wait` | With what is left of the timeout that its hook has noted |
//! | A blocking write, or a receive with `MSG_WAITALL`, that is part done | With the [rest](super::transfers) |
//! | Any other | As a whole. `select` and `ppoll` have updated their timeouts in place |

use std::ffi::c_long;

use cutrace_format::mailbox::SIGNAL;
use libc::{SYS_restart_syscall, ucontext_t};

use super::transfers;
use crate::arch::interruption::{CONTINUATION_BYTES, RESTARTED_ON_REQUEST, SystemCall};
use crate::arch::signal_frame;
use crate::env::caveats;
use crate::sys::actions::Action;
use crate::sys::{self, memory, sandbox};
use crate::thread::masks::{self, Mask};
use crate::thread::signal_stack;
use crate::trace::clock;

const INTERRUPTED: isize = -libc::EINTR as isize;
const CALL_LOST: &str = "A check interrupted a system call that it could not identify, so the call failed with EINTR.";

thread_variable! {
    /// The timeout of the thread's latest `epoll_wait` that had one, and when that began, in milliseconds.
    fn epoll_timeout() -> &Cell<[usize; 2]>;
}

fn now_in_milliseconds() -> usize {
    (clock::micros() / 1000) as usize
}

/// The kernel keeps no note of when an `epoll_wait` is due.
#[inline]
pub fn note_timeout(milliseconds: i32) {
    if milliseconds > 0 {
        epoll_timeout().set([milliseconds as usize, now_in_milliseconds()]);
    }
}

/// Whether the program will see the call fail.
pub fn is_lost(call: &SystemCall) -> bool {
    call.result == Some(INTERRUPTED) && call.number.is_none()
}

/// Whether a signal has come meanwhile whose handler would have ended the call, and lacks these flags.
fn is_handler_due(mask: Mask, unless_flags: i32) -> bool {
    let mut pending = 0;
    let _ = sys::calls::sigpending(&mut pending);
    let mut due = (1..=Mask::BITS as i32).filter(|signal| pending & !mask & masks::bit(*signal) != 0);
    let ends_call = |action: Action| action.has_handler() && action.flags & unless_flags as usize == 0;
    due.any(|signal| signal != SIGNAL && Action::of(signal).is_ok_and(ends_call))
}

/// Whether the kernel has noted when the call is due.
fn has_noted_deadline(number: c_long, arguments: [usize; 6]) -> bool {
    match number {
        libc::SYS_restart_syscall | libc::SYS_nanosleep => true,
        libc::SYS_poll => arguments[2] as i32 > 0,
        libc::SYS_clock_nanosleep => arguments[1] as i32 & libc::TIMER_ABSTIME == 0,
        libc::SYS_futex => arguments[1] as i32 & !libc::FUTEX_PRIVATE_FLAG == libc::FUTEX_WAIT && arguments[3] != 0,
        _ => false,
    }
}

/// The call that finishes a wait, unless that is the same one again.
fn rest_of_wait(number: c_long, mut arguments: [usize; 6]) -> Option<(c_long, [usize; 6])> {
    if has_noted_deadline(number, arguments) {
        return Some((SYS_restart_syscall, arguments));
    }
    let [timeout, began] = epoll_timeout().get();
    let is_noted = timeout != 0 && timeout == arguments[3] as u32 as usize;
    if ![libc::SYS_epoll_wait, libc::SYS_epoll_pwait].contains(&number) || !is_noted {
        return None;
    }
    // Both times are rounded down, and the call must not end early.
    arguments[3] = (timeout + 1).saturating_sub(now_in_milliseconds().wrapping_sub(began)).min(timeout);
    Some((number, arguments))
}

/// Returns only if the thread lacks the stack for it, or its sandbox objects.
///
/// # Safety
/// As for [`resume`], and the new call touches only what the old one may.
unsafe fn continue_as(call: SystemCall, context: &ucontext_t, (number, arguments): (c_long, [usize; 6])) {
    let sp = signal_frame::registers(context).sp;
    let has_room = [CONTINUATION_BYTES, size_of::<u32>()].iter().all(|below| memory::is_writable(sp - below));
    let is_allowed =
        sandbox::allows(number, &arguments) && sandbox::allows(libc::SYS_rt_sigprocmask, &[libc::SIG_SETMASK as usize]);
    // SAFETY: it is the stack that the thread had before the signal, and no other signal can come until it has left.
    if has_room && is_allowed && unsafe { signal_stack::rearm(&context.uc_stack) } {
        // SAFETY: the stack has room, and the handler's mask blocks the signals.
        unsafe { call.continue_as(context, number, arguments, masks::of(&context.uc_sigmask)) }
    }
}

/// May leave the handler without returning.
///
/// # Safety
/// The call was taken from the running handler's context, and nothing on the current stack is needed any more.
pub unsafe fn resume(mut call: SystemCall, context: &mut ucontext_t) {
    let mask = masks::of(&context.uc_sigmask);
    if is_lost(&call) {
        caveats::note_event(CALL_LOST);
    }
    let Some(number) = call.number else { return };
    let result = match call.result {
        Some(result) => result,
        None if number == SYS_restart_syscall => INTERRUPTED,
        None if RESTARTED_ON_REQUEST.contains(&number) && is_handler_due(mask, libc::SA_RESTART) => {
            return call.finish(context, INTERRUPTED);
        }
        None => return call.repeat(context, number),
    };

    // An interrupted `close` has closed its descriptor all the same.
    if result == INTERRUPTED && call.transferred == 0 && number != libc::SYS_close && !is_handler_due(mask, 0) {
        if let Some(rest) = rest_of_wait(number, call.arguments) {
            // SAFETY: the same wait, for less time.
            unsafe { continue_as(call, context, rest) };
        }
        return call.repeat(context, number);
    }
    call.transferred += result.max(0) as usize;
    if (result > 0 || result == INTERRUPTED && call.transferred > 0)
        && let Some(rest) = transfers::rest(number, call.arguments, call.transferred)
        && !is_handler_due(mask, 0)
    {
        // SAFETY: the same transfer, of the bytes that are left.
        unsafe { continue_as(call, context, (number, rest)) };
    }
    call.finish(context, if call.transferred > 0 { call.transferred as isize } else { result });
}
