//! The signal handler.

use libc::{siginfo_t, ucontext_t};

use super::fault::Delivery;
use super::{dispositions, guard_fault, handled, pinned_fault, report, stepping, termination};
use crate::arch::{PAGE, signal_frame};
use crate::env::{epoch, process};
use crate::sys::memory::is_writable;
use crate::sys::sandbox;
use crate::thread::{masks, summons};
use crate::trace::file::TraceFile;
use crate::{sys, trace};

/// Whether the signal is our own affair, and has been dealt with so that the thread can go on.
fn is_resolved(fault: &Delivery) -> bool {
    let opened = stepping::interrupt(fault);
    match (fault.signal(), fault.address()) {
        (libc::SIGSEGV, Some(address)) => {
            guard_fault::resolve(fault, address, opened)
                || notice_fork(address)
                || pinned_fault::resolve(fault, address)
        }
        (libc::SIGTRAP, _) if stepping::finish(fault, opened) => true,
        (libc::SIGBUS, Some(address)) => trace::abandon_if_at(address),
        _ => false,
    }
}

/// Where the kernel does not reveal a fork that no hook saw, the child's first write to the trace does, since
/// that is not inherited.
fn notice_fork(address: usize) -> bool {
    let is_in_trace = |file: &&TraceFile| file.mappings().any(|mapping| mapping.contains(&address));
    let Some(parents) = trace::current().filter(is_in_trace) else { return false };
    if sys::process_id().is_none_or(|id| id == process::id()) {
        return false;
    }
    epoch::wipe();
    parents.fill_holes(address)
}

/// Reports the signal and lets it do what it would have without us, so that the exit status and the core dump are the same.
fn die(fault: &Delivery) {
    report::fatal(fault);
    let can_restore = sandbox::allows(libc::SYS_rt_sigaction, &[fault.signal() as usize]);
    if !can_restore && fault.recurs() {
        // A fault that is blocked when it recurs is fatal.
        return fault.block_on_return(masks::bit(fault.signal()));
    }
    dispositions::restore_default(fault.signal());
    if !fault.recurs() {
        send_again(fault);
    }
}

fn terminate(fault: &Delivery) {
    if termination::prepare_to_die(fault.signal()) {
        send_again(fault);
    }
}

/// The signal is blocked until the handler returns, and so arrives with the interrupted registers.
fn send_again(fault: &Delivery) {
    // It may have come in through the passing mask of `sigsuspend` or `ppoll`.
    fault.unblock_on_return(masks::bit(fault.signal()));
    let _ = sys::queue_signal(sys::process_id().unwrap_or(process::id()), sys::thread_id(), fault.info);
}

/// Whether the signal arrived only because we left it open.
fn is_meant_to_be_blocked(fault: &Delivery) -> bool {
    let (signal, saved) = (masks::bit(fault.signal()), fault.mask_on_return());
    // In `sigsuspend` or `ppoll` the saved mask is not the one that let the signal in.
    let was_in_force = || {
        let expected = saved | dispositions::added_mask(fault.signal());
        sys::signal_mask(libc::SIG_BLOCK, 0).is_ok_and(|current| current | signal == expected)
    };
    signal & masks::OPENED != 0 && masks::is_opened(saved) && (!fault.was_sent() || was_in_force())
}

/// Blocks the signal in earnest and sends it again, so that it waits or goes to another thread.
fn leave_pending(fault: &Delivery) {
    fault.block_on_return(masks::OPENED);
    let _ = sys::signal_mask(libc::SIG_BLOCK, masks::OPENED);
    let (process, thread) = (sys::process_id().unwrap_or(process::id()), sys::thread_id());
    let _ = if fault.info.si_code == libc::SI_TKILL {
        sys::queue_signal(process, thread, fault.info)
    } else {
        // This goes to the whole process. Under the caller's own id the kernel lets it keep its sender.
        sys::calls::sigqueueinfo(thread, fault.info)
    };
}

/// Deals with a signal that the program's disposition has no say in. Returns false for any other.
fn intercept(fault: &Delivery) -> bool {
    if fault.forgive_load() || is_resolved(fault) {
        return true;
    }
    let is_blocked = is_meant_to_be_blocked(fault);
    match (is_blocked, fault.was_sent()) {
        (true, true) => leave_pending(fault),
        (true, false) => die(fault),
        (false, _) => {}
    }
    is_blocked
}

/// # Safety
/// The arguments are a signal handler's.
pub unsafe extern "C" fn on_unhandled(signal: i32, info: *mut siginfo_t, context: *mut ucontext_t, _entry_sp: usize) {
    // SAFETY: the arguments are this handler's, which has done nothing yet.
    if signal == libc::SIGSYS && unsafe { summons::answer_first_contact(info, context) } {
        return;
    }
    // A library that has replaced us unseen takes us for a handler to pass the signal on to.
    if termination::includes(signal) && !dispositions::is_ours(signal) {
        return;
    }
    // SAFETY: both are in the signal's frame, or null from a runtime that passes a signal on.
    let Some(fault) = (unsafe { Delivery::new(info, context) }) else { return dispositions::restore_default(signal) };
    if termination::includes(signal) {
        terminate(&fault);
    } else if !intercept(&fault) {
        die(&fault);
    }
}

/// # Safety
/// The arguments are a signal handler's.
pub unsafe extern "C" fn on_ignored(_signal: i32, info: *mut siginfo_t, context: *mut ucontext_t, _entry_sp: usize) {
    // SAFETY: both are in the signal's frame, or null from a runtime that passes a signal on.
    let Some(fault) = (unsafe { Delivery::new(info, context) }) else { return };
    if !intercept(&fault) && fault.recurs() {
        die(&fault);
    }
}

/// # Safety
/// The arguments are a signal handler's, and `entry_sp` is its stack pointer on entry.
pub unsafe extern "C" fn on_handled(signal: i32, info: *mut siginfo_t, context: *mut ucontext_t, entry_sp: usize) {
    // SAFETY: both are in the signal's frame, or null from a runtime that passes a signal on.
    let fault = unsafe { Delivery::new(info, context) };
    if fault.as_ref().is_some_and(|fault| intercept(fault)) {
        return;
    }
    let (handler, flags) = dispositions::take_handler(signal);
    let is_from_kernel = signal_frame::context_address(entry_sp) == context as usize;
    let Some(fault) = fault.as_ref().filter(|_| is_from_kernel && signal != libc::SIGABRT) else {
        fault.iter().for_each(|fault| handled::remember(context as usize, fault));
        // SAFETY: the program's handler, with the arguments that it expects.
        unsafe { signal_frame::call_handler(handler, flags, signal, info, context) };
        // abort() would now restore the default action, by a way that no hook sees.
        return fault.iter().filter(|fault| fault.is_from_abort()).for_each(|fault| report::fatal(fault));
    };

    // We were entered on a signal stack that the program's handler did not ask for. It gets its own stack back.
    let (signal_stack, interrupted_sp) = (fault.context.uc_stack, fault.registers().sp);
    let stack = signal_stack.ss_sp as usize..signal_stack.ss_sp as usize + signal_stack.ss_size;
    let mut frame = entry_sp;
    if flags & libc::SA_ONSTACK == 0 && stack.contains(&entry_sp) && !stack.contains(&interrupted_sp) {
        frame = signal_frame::place_below(interrupted_sp, entry_sp, stack.end);
        let length = stack.end - entry_sp;
        if !(0..length + PAGE).step_by(PAGE).all(|offset| is_writable(frame.wrapping_add(offset.min(length - 1)))) {
            // The kernel could not have run the handler either.
            return die(fault);
        }
        // SAFETY: the frame fills the signal stack from `entry_sp` up, and its new place is under the red zone.
        unsafe { signal_frame::relocate(entry_sp, stack.end, frame) };
    }
    handled::remember(signal_frame::context_address(frame), fault);
    // SAFETY: the frame is whole, and nothing of ours is left to do.
    unsafe {
        signal_frame::enter_handler(handler, flags, signal, frame, info.wrapping_byte_add(frame.wrapping_sub(entry_sp)))
    }
}
