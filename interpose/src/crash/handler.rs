//! The signal handler.

use libc::{siginfo_t, ucontext_t};

use super::report::{self, Fault};
use super::{dispositions, guard_fault};
use crate::arch::{PAGE, signal_frame};
use crate::loader::symbols::call_address;
use crate::process::context::Occupied;
use crate::process::fork;
use crate::process::locals::{self, HandledFault};
use crate::sys::memory::is_writable;
use crate::sys::sandbox;

use crate::{leaks, sys, trace};

/// Whether the signal is our own affair, and has been dealt with so that the thread can go on.
fn is_resolved(fault: &Fault) -> bool {
    match (fault.signal(), fault.address()) {
        (libc::SIGSEGV, Some(address)) => guard_fault::resolve(fault, address),
        (libc::SIGBUS, Some(address)) => trace::abandon_if_at(address),
        _ => leaks::pause::park_if_asked(fault.info, fault.context),
    }
}

/// Lets the signal do what it would have done without us, so that the exit status and the core dump are the same.
fn die(fault: &Fault, context: *mut ucontext_t) {
    let can_restore = sandbox::allows(libc::SYS_rt_sigaction, &[fault.signal() as usize]);
    if !can_restore && fault.recurs() {
        // SAFETY: the kernel's own frame. A fault that is blocked when it recurs is fatal.
        unsafe { libc::sigaddset(&raw mut (*context).uc_sigmask, fault.signal()) };
        return;
    }
    dispositions::restore_default(fault.signal());
    if !fault.recurs() {
        // It is blocked until the handler returns, and so arrives with the interrupted registers.
        let _ = sys::queue_signal(sys::process_id().unwrap_or(fork::process_id()), sys::thread_id(), fault.info);
    }
}

/// # Safety
/// The arguments are a signal handler's.
pub unsafe extern "C" fn on_unhandled(signal: i32, info: *mut siginfo_t, context: *mut ucontext_t, _entry_sp: usize) {
    // SAFETY: the caller's promise. A runtime that passes a signal on may have neither.
    let Some(fault) = (unsafe { Fault::new(info, context) }) else { return dispositions::restore_default(signal) };
    if !is_resolved(&fault) {
        report::fatal(&fault);
        die(&fault, context);
    }
}

/// # Safety
/// The arguments are a signal handler's, and `entry_sp` is its stack pointer on entry.
pub unsafe extern "C" fn on_handled(signal: i32, info: *mut siginfo_t, context: *mut ucontext_t, entry_sp: usize) {
    // SAFETY: the caller's promise.
    let fault = unsafe { Fault::new(info, context) };
    if fault.as_ref().is_some_and(is_resolved) {
        return;
    }
    let (handler, flags) = dispositions::take_handler(signal);
    let is_from_kernel = signal_frame::context_address(entry_sp) == context as usize;
    let Some(fault) = fault.as_ref().filter(|_| is_from_kernel && signal != libc::SIGABRT) else {
        fault.iter().for_each(|fault| remember(context as usize, fault));
        // SAFETY: the program's handler, with the arguments that it expects.
        unsafe { call_address(handler, [signal as usize, info as usize, context as usize]) };
        // abort() would now restore the default action, by a way that no hook sees.
        return fault.iter().filter(|fault| fault.is_from_abort()).for_each(report::fatal);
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
            report::fatal(fault);
            return die(fault, context);
        }
        // SAFETY: the frame fills the signal stack from `entry_sp` up, and its new place is under the red zone.
        unsafe { signal_frame::relocate(entry_sp, stack.end, frame) };
    }
    remember(signal_frame::context_address(frame), fault);
    // SAFETY: the frame is whole, and nothing of ours is left to do.
    unsafe { signal_frame::enter_handler(handler, signal, frame, info.wrapping_byte_add(frame.wrapping_sub(entry_sp))) }
}

/// Notes the frame, so that it is recognised if the process ends while it is still on the stack.
fn remember(context: usize, fault: &Fault) {
    let handled = &locals::get().handled_faults;
    let [newest, older, _] = handled.get();
    let events = Occupied::own(context).map_or(0, |work| work.events.position().event);
    handled.set([HandledFault { context, pc: fault.registers().pc, events }, newest, older]);
}
