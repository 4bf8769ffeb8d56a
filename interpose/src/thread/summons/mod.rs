//! The signal that makes a thread work for us for a moment, wherever it is, without the program's noticing.
//!
//! It is the one by which glibc changes all threads' user ids, so `sigfillset`, `sigprocmask` and `sigaction` keep it
//! from the program. Our handler stands in front of glibc's, which gets all that was not queued. Afterwards the
//! thread [resumes](resume) the system call that it was in.
//!
//! A process that inherits the signal as ignored is left so for as long as can be. It has one thread, and `SIGSYS`
//! makes the first contact, until the program has a use for that or blocks it.

mod resume;
mod transfers;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use cutrace_format::mailbox::{CallHint, FIRST_CONTACT, SIGNAL};
use libc::{SA_ONSTACK, SA_RESTART, SA_SIGINFO, siginfo_t, ucontext_t};
pub use resume::note_timeout;

use super::holdings::Holdings;
use super::{masks, pause};
use crate::arch::interruption::SystemCall;
use crate::env::process;
use crate::loader::symbols::call_address;
use crate::sys::actions::Action;
use crate::sys::task::Task;
use crate::sys::{self, memory, sandbox};

/// The trace file may be cut under us, and that has to be handled.
const HANDLER_MASK: masks::Mask = !masks::bit(libc::SIGBUS);

/// What a thread does that was not summoned to a pause.
static ERRAND: OnceLock<fn(&Holdings)> = OnceLock::new();
/// What ours has replaced: glibc's handler, `SIG_DFL` or `SIG_IGN`.
static REPLACED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static IS_LEFT_IGNORED: AtomicBool = AtomicBool::new(false);
static IS_SANDBOXED: AtomicBool = AtomicBool::new(false);

pub fn start(errand: fn(&Holdings)) {
    let _ = ERRAND.set(errand);
    keep_handler();
}

/// glibc installs its handler once, before the first thread starts. Ours then has to go in front again.
pub fn keep_handler() {
    let is_in_front_of_libc = ![libc::SIG_DFL, libc::SIG_IGN].contains(&REPLACED.load(SeqCst));
    if !is_in_front_of_libc
        && ERRAND.get().is_some()
        && let Ok(installed) = Action::of(SIGNAL)
    {
        IS_LEFT_IGNORED.store(installed.handler == libc::SIG_IGN, SeqCst);
        if installed.handler != libc::SIG_IGN {
            replace(installed);
        }
    }
}

fn replace(installed: Action) {
    if installed.handler != entry()
        && let Ok(from_libc) = Action::of(libc::SIGSEGV)
    {
        REPLACED.store(installed.handler, SeqCst);
        let ours = from_libc.with_handler(entry(), SA_SIGINFO | SA_ONSTACK | SA_RESTART, HANDLER_MASK);
        // SAFETY: `on_signal` takes what `SA_SIGINFO` gives.
        let _ = unsafe { ours.install(SIGNAL) };
    }
}

/// Installs the handler although the signal was ignored, because the first contact has come or no longer could.
pub fn stop_ignoring() {
    if IS_LEFT_IGNORED.load(SeqCst)
        && !process::is_borrowing_memory()
        && let Ok(installed) = Action::of(SIGNAL)
    {
        replace(installed);
        IS_LEFT_IGNORED.store(false, SeqCst);
    }
}

/// A thread that has inherited a mask against the first contact may be waiting for that signal itself.
pub fn awaits_contact() -> bool {
    let is_open = |mask| masks::meant(mask) & masks::bit(FIRST_CONTACT) == 0;
    IS_LEFT_IGNORED.load(SeqCst) && sys::signal_mask(libc::SIG_BLOCK, 0).is_ok_and(is_open)
}

/// Runs an exec, whose program must inherit the signal as ignored if this one has.
pub fn passing_signal_on<R>(exec: impl FnOnce() -> R) -> R {
    let was_ignored = REPLACED.load(SeqCst) == libc::SIG_IGN;
    let Some(ours) = was_ignored.then(|| Action::of(SIGNAL).ok()).flatten().filter(|ours| ours.handler == entry())
    else {
        return exec();
    };
    // SAFETY: it has no handler.
    let _ = unsafe { ours.with_handler(libc::SIG_IGN, 0, 0).install(SIGNAL) };
    let failure = exec();
    // SAFETY: it was installed a moment ago.
    let _ = unsafe { ours.install(SIGNAL) };
    failure
}

/// Whether the calling thread's seccomp filters let the handler work and return.
pub fn is_allowed_by_filters() -> bool {
    sandbox::allows(libc::SYS_rt_sigreturn, &[]) && memory::is_readable(entry())
}

pub fn set_sandboxed(is_sandboxed: bool) {
    IS_SANDBOXED.store(is_sandboxed, SeqCst);
}

pub fn is_sandboxed() -> bool {
    IS_SANDBOXED.load(SeqCst)
}

/// Whether [`send`] would lead to our handler.
pub fn is_possible() -> bool {
    !is_sandboxed() && Action::of(SIGNAL).is_ok_and(|action| action.handler == entry())
}

pub fn send(thread: Task) -> bool {
    let mut info: siginfo_t = sys::zeroed::value();
    let hint = CallHint::parse(&thread.read("syscall"));
    (info.si_signo, info.si_code, info.si_errno) = (SIGNAL, libc::SI_QUEUE, hint.0 as i32);
    sys::queue_signal(process::id(), thread.0, &info).is_ok()
}

fn entry() -> usize {
    on_signal as *const () as usize
}

/// # Safety
/// Only the kernel calls it.
unsafe extern "C" fn on_signal(signal: i32, info: &mut siginfo_t, context: &mut ucontext_t) {
    crate::arch::align_stack();
    if info.si_code != libc::SI_QUEUE {
        match REPLACED.load(Relaxed) {
            libc::SIG_IGN => {}
            libc::SIG_DFL => {
                // SAFETY: it has no handler.
                let _ = unsafe { Action::default().install(signal) };
                let _ = sys::queue_signal(sys::process_id().unwrap_or(process::id()), sys::thread_id(), info);
            }
            handler => {
                let arguments = [signal as usize, &raw mut *info as usize, &raw mut *context as usize];
                // SAFETY: glibc's handler, with the arguments that it expects.
                unsafe { call_address(handler, arguments) };
            }
        }
        return;
    }
    // SAFETY: the context is this handler's, whose mask is the one required.
    unsafe { answer(info, context) };
}

/// For the handler of `SIGSYS`. Returns false if that is not the first contact; otherwise it may not return.
///
/// # Safety
/// The pointers are null or the running handler's, and nothing on its stack is needed any more.
pub unsafe fn answer_first_contact(info: *mut siginfo_t, context: *mut ucontext_t) -> bool {
    // SAFETY: both are in the signal's frame, to which nothing else refers yet.
    let (Some(info), Some(context)) = (unsafe { (info.as_ref(), context.as_mut()) }) else { return false };
    let is_ours = (info.si_signo, info.si_code) == (FIRST_CONTACT, libc::SI_QUEUE) && info.si_errno != 0;
    if is_ours {
        let _ = sys::signal_mask(libc::SIG_SETMASK, HANDLER_MASK);
        stop_ignoring();
        // SAFETY: the context is the running handler's, and the mask has just been set.
        unsafe { answer(info, context) };
    }
    is_ours
}

/// # Safety
/// The context is the running handler's, [`HANDLER_MASK`] is in force, and nothing on the stack is needed any more.
unsafe fn answer(info: &siginfo_t, context: &mut ucontext_t) {
    let (errno, hint) = (sys::errno(), CallHint(info.si_errno as u32));
    // SAFETY: the context is this handler's.
    let call = unsafe { SystemCall::take(context, |registers| hint.number_for(registers), memory::read_available) };
    let holdings = Holdings::of_interrupted(context, call.is_some());
    if !pause::park_if_asked(&holdings, call.as_ref().is_some_and(resume::is_lost)) {
        ERRAND.get().inspect(|errand| errand(&holdings));
    }
    drop(holdings);
    sys::set_errno(errno);
    if let Some(call) = call {
        // SAFETY: the call was taken from this context, and the handler has nothing left to do or to drop.
        unsafe { resume::resume(call, context) };
    }
}
