//! Calls that send signals, block them, or set their handlers.

use super::structures::{self, FillsIf};
use crate::crash::{self, dispositions, termination};
use crate::env::process;
use crate::hooks::boundary::{Argument, Invocation, Lent, Next, Pointer, RealCall, relatives};
use crate::lifecycle::ensure_started;
use crate::thread::masks::{self, Mask};
use crate::thread::{holdings, signal_stack, summons};

/// The program sends a signal to one of its threads, or to a group of processes that includes its own.
fn before_sending(signal: i32, is_to_own_process: bool) -> Next {
    // A fault's handler may end the process with a signal that we do not see.
    if [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGHUP].contains(&signal)
        && !process::is_borrowing_memory()
    {
        crash::report_masked_fault(true);
    }
    termination::before_sending(signal, is_to_own_process);
    Next::Forward
}

pub fn raise(_: &Invocation, signal: i32) -> Next {
    before_sending(signal, false)
}

pub fn kill(_: &Invocation, target: u32, signal: i32) -> Next {
    if [0, process::id()].contains(&target) { before_sending(signal, target != 0) } else { Next::Forward }
}

/// `signal` and its relatives, which reach the kernel without passing through `sigaction`'s hook.
pub fn set_handler(call: &Invocation, signal: i32) -> Next {
    if !dispositions::is_watched(signal) {
        return Next::Forward;
    }
    ensure_started();
    let before = dispositions::unwrap_handler(signal, call.real());
    dispositions::adopt(signal);
    Next::Return(before)
}

/// `sigset`, which also blocks or unblocks the signal.
pub fn set_handler_and_mask(call: &Invocation, signal: i32) -> Next {
    masks::close();
    set_handler(call, signal)
}

/// Makes the call, and gives the program the old mask as it believes it to be. The error is the call's result.
fn exchange_mask(real: RealCall, old: Argument<Pointer>) -> Result<Mask, usize> {
    let mut before: Mask = 0;
    // libc hands this pointer to the kernel, which checks it and writes one `Mask`.
    let result = if old.is_null() { real.with(old, Lent::of_mut(&mut before)).run() } else { real.run() };
    if result as i32 != 0 {
        return Err(result);
    }
    if !old.is_null() {
        before = old.load();
        old.store(masks::meant(before));
    }
    Ok(before)
}

/// `sigprocmask` and `pthread_sigmask`.
pub fn set_mask(call: &Invocation, how: i32, set: Argument<Pointer>, old: Argument<Pointer>) -> Next {
    structures::touch_on_heap(call, &[structures::reads::<Mask>(set), structures::updates::<Mask>(old)]);
    if set.is_null() {
        return Next::Return(exchange_mask(call.real_call(), old).err().unwrap_or(0));
    }
    ensure_started();
    if how != libc::SIG_UNBLOCK && set.load::<Mask>() & masks::bit(libc::SIGSYS) != 0 {
        summons::stop_ignoring();
    }
    let mut failure = 0;
    masks::change(how, set.load(), |given| {
        let given = masks::to_set(given);
        exchange_mask(call.real_call().with(set, Lent::of(&given)), old).inspect_err(|result| failure = *result).ok()
    });
    Next::Return(failure)
}

/// The old interfaces to the mask get the real one.
pub fn use_real_mask(_: &Invocation) -> Next {
    summons::stop_ignoring();
    masks::close();
    Next::Forward
}

/// So does `getcontext`, whose copy the program may edit.
pub fn get_context(call: &Invocation) -> Next {
    holdings::expect_coroutines();
    use_real_mask(call)
}

/// `timer_create`. libc may start a thread for the timer, which installs a handler over ours.
pub fn create_timer(call: &Invocation, timer: Argument<Pointer>) -> Next {
    let result = match structures::fill(call, FillsIf::Zero, &[structures::writes::<libc::timer_t>(timer)]) {
        Next::Forward => call.real(),
        Next::Return(result) => result,
    };
    summons::keep_handler();
    Next::Return(result)
}

/// `__longjmp_chk` aborts on a jump to a lower address, unless the kernel says that it comes from a signal
/// stack. Of ours it does not.
pub fn checked_jump(call: &Invocation, target: Pointer, value: i32) -> Next {
    if signal_stack::holds(call.caller().sp) {
        relatives::siglongjmp(target, value);
    }
    Next::Forward
}
