//! Answers `cutrace check`, one short step for each of its signals; see `cutrace_format::mailbox`.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use cutrace_format::mailbox::{Listener, Mailbox, Progress, WITH_LEAKS};

use crate::arch::Registers;
use crate::check::stores;
use crate::env::{epoch, process};
use crate::heap::sweep::Tour;
use crate::leaks::running::Search;
use crate::sys::lock::Lock;
use crate::sys::{self, spare_stack};
use crate::thread::context::Context;
use crate::thread::holdings::Holdings;
use crate::thread::{registry, summons};
use crate::trace::{self, clock};

/// One step checks fill patterns for about this long.
const STEP_MICROS: u64 = 5000;
/// A thread that was in a hook may hold a lock, so it lets this many signals pass before it works all the same.
const MOST_EXCUSES: u32 = 100;
/// The steps in a row that may find the heap locked.
const MOST_LOCKED_STEPS: u32 = 2000;
const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const MOST_NAPS: usize = 250;

struct Check {
    request: u32,
    tour: Tour,
    leaks: Option<Search>,
    excuses: u32,
    locked_steps: u32,
}

static CHECK: Lock<Option<Check>> = Lock::new(None);

fn mailbox() -> Option<&'static Mailbox> {
    trace::current().filter(|_| !epoch::is_in_new_process()).map(|file| file.mailbox())
}

pub(super) fn start() {
    summons::start(serve);
    listen();
}

pub(super) fn in_forked_child() {
    // SAFETY: the child has one thread, which is not in our handler, so the holder of any guard is gone.
    unsafe { CHECK.reset(None) };
}

/// Tells the command that it may send the signal, or why not.
pub fn listen() {
    let listener = if summons::is_sandboxed() {
        Listener::Sandboxed
    } else if summons::awaits_contact() {
        Listener::AwaitingContact
    } else {
        Listener::Ready
    };
    trace::current().inspect(|file| file.mailbox().listener.store(listener as u32, SeqCst));
}

/// Comes before what would make the signal fatal. A command that has yet to see that may have one on its way, so
/// this waits until it withdraws its request.
pub fn stop_listening(reason: Listener) {
    let Some(mailbox) = mailbox().filter(|_| !process::is_borrowing_memory()) else { return };
    mailbox.listener.store(reason as u32, SeqCst);
    for _ in (0..MOST_NAPS).take_while(|_| mailbox.request.load(SeqCst) != 0) {
        sys::wait(&AtomicU32::new(0), 0, Some(&NAP));
    }
}

/// A seccomp filter is about to bind the calling thread. Returns whether that has put an end to the checks.
pub fn before_filter() -> bool {
    let is_the_end = !process::is_borrowing_memory() && !summons::is_sandboxed() && !summons::is_allowed_by_filters();
    if is_the_end {
        summons::set_sandboxed(true);
        stop_listening(Listener::Sandboxed);
    }
    is_the_end
}

/// Undoes [`before_filter`], for a filter that the kernel has refused.
pub fn after_refused_filter() {
    summons::set_sandboxed(false);
    listen();
}

fn serve(own: &Holdings) {
    let Some(mailbox) = mailbox() else { return };
    let request = mailbox.request.load(SeqCst);
    let Some(mut current) = CHECK.try_lock().filter(|_| request != 0) else { return };
    let began = clock::micros();
    mailbox.progress.store(Progress::Working as u32, SeqCst);
    if mailbox.answered.swap(request, SeqCst) != request {
        mailbox.pause_micros.store(0, Relaxed);
    }
    let mut progress = Progress::Again;
    spare_stack::run(&mut || {
        let mut check = current.take().filter(|check| check.request == request).unwrap_or_else(|| Check::new(request));
        progress = check.step(own, began);
        *current = Some(check).filter(|_| progress == Progress::Again);
    });
    drop(current);
    mailbox.pause_micros.fetch_max(clock::micros().saturating_sub(began).try_into().unwrap_or(u32::MAX), Relaxed);
    mailbox.progress.store(progress as u32, SeqCst);
    mailbox.steps.fetch_add(1, SeqCst);
}

impl Check {
    fn new(request: u32) -> Self {
        let leaks = (request & WITH_LEAKS != 0).then(Search::default);
        Self { request, tour: Tour::new(), leaks, excuses: 0, locked_steps: 0 }
    }

    fn step(&mut self, own: &Holdings, began: u64) -> Progress {
        let is_in_hook = registry::own().is_some_and(|thread| thread.busy.load(Relaxed) != 0);
        if is_in_hook && self.excuses < MOST_EXCUSES {
            self.excuses += 1;
            return Progress::Again;
        }
        if !is_in_hook {
            self.excuses = 0;
        }
        if self.tour.is_over() {
            return self.leaks.as_mut().map_or(Progress::Done, |search| search.step(own));
        }
        let Some(damages) = self.tour.go_on(|| clock::micros() < began + STEP_MICROS) else {
            self.locked_steps += 1;
            return if self.locked_steps < MOST_LOCKED_STEPS { Progress::Again } else { Progress::HeapLocked };
        };
        self.locked_steps = 0;
        if !damages.is_empty()
            && let Some(mut context) = Context::enter(Registers::here())
        {
            damages.iter().for_each(|damage| stores::report_from_check(&mut context, damage));
        }
        if self.tour.is_over() && self.leaks.is_none() { Progress::Done } else { Progress::Again }
    }
}
