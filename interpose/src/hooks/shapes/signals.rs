//! Calls that send signals, block them, or set their handlers.

use libc::sigset_t;

use crate::crash::{self, dispositions};
use crate::env::process;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::lifecycle::ensure_started;
use crate::loader::symbols::real;
use crate::thread::{masks, signal_stack};

/// A fault's handler may end the process with a signal that we do not see.
fn before_signal(signal: usize) -> Next {
    if [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGHUP].contains(&(signal as i32))
        && !process::is_borrowing_memory()
    {
        crash::report_masked_fault(true);
    }
    Next::Forward
}

pub const RAISE: Behaviour = Behaviour::new(|call| before_signal(call.args[0]));
pub const KILL_THREAD: Behaviour = Behaviour::new(|call| before_signal(call.args[1]));
pub const KILL: Behaviour = Behaviour::new(|call| {
    if [0, process::id()].contains(&(call.args[0] as u32)) { before_signal(call.args[1]) } else { Next::Forward }
});

/// `signal` and its relatives, which reach the kernel without passing through `sigaction`'s hook.
pub const SET_HANDLER: Behaviour = Behaviour::new(|call| {
    let signal = call.args[0] as i32;
    if !dispositions::is_watched(signal) {
        return Next::Forward;
    }
    ensure_started();
    let before = dispositions::unwrap_handler(signal, call.real());
    dispositions::adopt(signal);
    Next::Return(before)
});

/// `sigset`, which also blocks or unblocks the signal.
pub const SET_HANDLER_AND_MASK: Behaviour = Behaviour::new(|call| {
    masks::close();
    (SET_HANDLER.run)(call)
});

/// Calls the real function with `set`, and gives the program the old mask as it believes it to be.
fn exchange_mask(call: &Invocation, set: Option<&sigset_t>) -> Result<masks::Mask, usize> {
    let mut own = 0;
    // libc hands this pointer to the kernel, which checks it and writes one word.
    let old = if call.args[2] == 0 { &raw mut own } else { call.args[2] as *mut masks::Mask };
    let set = set.map_or(0, |set| std::ptr::from_ref(set) as usize);
    let result = call.call(&call.hook().real, [call.args[0], set, old as usize]);
    if result as i32 != 0 {
        return Err(result);
    }
    // SAFETY: the kernel has just written it.
    unsafe {
        let before = old.read_unaligned();
        old.write_unaligned(masks::meant(before));
        Ok(before)
    }
}

/// `sigprocmask(how, set, old)`, and `pthread_sigmask`.
pub const SET_MASK: Behaviour = Behaviour::new(|call| {
    let [how, set, ..] = call.args;
    if set == 0 {
        return Next::Return(exchange_mask(call, None).err().unwrap_or(0));
    }
    ensure_started();
    let mut failure = 0;
    masks::change(how as i32, call.word_at(set) as masks::Mask, |given| {
        exchange_mask(call, Some(&masks::to_set(given))).inspect_err(|result| failure = *result).ok()
    });
    Next::Return(failure)
});

/// The old interfaces to the mask, and `getcontext`, whose copy the program may edit. They get the real one.
pub const OTHER_MASK_CALL: Behaviour = Behaviour::new(|_| {
    masks::close();
    Next::Forward
});

/// `__longjmp_chk` aborts on a jump to a lower address, unless the kernel says that it comes from a signal
/// stack. Of ours it does not.
pub const CHECKED_JUMP: Behaviour = Behaviour::new(|call| {
    if signal_stack::holds(call.caller.sp) {
        call.call(real!(c"siglongjmp"), [call.args[0], call.args[1]]);
    }
    Next::Forward
});
