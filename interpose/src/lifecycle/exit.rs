//! The last checks. Nothing is torn down: destructors and other threads go on calling hooks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutrace_format::event::{Census, Note};
use cutrace_format::finding::Detection;
use cutrace_format::mailbox::Listener;
use cutrace_format::options::Level;
use cutrace_format::record::Record;

use crate::arch::{self, Registers};
use crate::check::stores;
use crate::crash::{self, termination};
use crate::env::{config, epoch, process};
use crate::heap::sweep;
use crate::inventory;
use crate::leaks;
use crate::loader::modules;
use crate::loader::symbols::real;
use crate::thread::holdings::Holdings;
use crate::thread::registry;
use crate::trace::{self, records};

#[derive(Clone, Copy)]
enum Ending {
    /// By `exit`, or by returning from `main`.
    Orderly(i32),
    /// By `_exit`, where the program has made no attempt to free anything.
    AtOnce(i32),
    /// By a signal that is no crash, which may have come in the middle of anything.
    Signal(i32),
}

/// Registered before `main` starts, so it runs after the program's handlers and every library's destructors.
pub fn register_handler() {
    extern "C" fn on_exit(status: i32, _: usize) {
        arch::align_stack();
        finish(status, true);
    }
    // SAFETY: a handler of the type that `on_exit` takes.
    unsafe { real!(c"on_exit").call([on_exit as *const () as usize, 0]) };
}

/// Reports the damage that an exec would take with it. A `vfork` child leaves that to its parent.
#[inline(never)]
pub fn before_exec() {
    if process::is_borrowing_memory() {
        return;
    }
    termination::wait_if_dying();
    crash::report_masked_fault(false);
    // A forked child that has called no hook is only there to exec, and should do so at once.
    if epoch::is_in_new_process() {
        return;
    }
    inventory::take_before_exec();
    let damages = sweep::sweep(false).damages;
    if !damages.is_empty()
        && let Some(mut context) = super::enter(Registers::here())
    {
        damages.iter().for_each(|damage| stores::report(&mut context, damage, Detection::AtExit));
    }
}

/// `is_orderly` is false for `_exit`.
pub fn finish(status: i32, is_orderly: bool) {
    run_last_checks(if is_orderly { Ending::Orderly(status) } else { Ending::AtOnce(status) });
}

pub(super) fn before_death(signal: i32) {
    run_last_checks(Ending::Signal(signal));
}

/// Returns false if they have been run in this process.
fn claim_last_checks() -> bool {
    static FINISHED: AtomicU32 = AtomicU32::new(u32::MAX);
    FINISHED.swap(process::id(), Relaxed) != process::id() || epoch::is_in_new_process()
}

#[inline(never)]
fn run_last_checks(ending: Ending) {
    if process::is_borrowing_memory() {
        return;
    }
    termination::wait_if_dying();
    if !claim_last_checks() {
        return;
    }
    super::requests::stop_listening(Listener::Leaving);
    let searches = config::options().leaks && !matches!(ending, Ending::AtOnce(_));
    let own_roots = if searches { leaks::of_ending_thread() } else { None };
    check_heap(ending, own_roots);
}

#[inline(never)]
fn check_heap(ending: Ending, own_roots: Option<Holdings>) {
    let has_crashed = crash::report_masked_fault(!matches!(ending, Ending::Orderly(0) | Ending::AtOnce(0)));
    let releases = registry::releases();
    let found = sweep::sweep(true);
    // A forked child that has called no hook and done no damage needs no trace.
    if epoch::is_in_new_process() && found.damages.is_empty() {
        return;
    }
    let Some(mut context) = super::enter(Registers::here()) else { return };
    found.damages.iter().for_each(|damage| stores::report(&mut context, damage, Detection::AtExit));
    if matches!(ending, Ending::Orderly(_)) && !has_crashed {
        modules::rescan_if_changed();
    }
    if let Some(own_roots) = own_roots.filter(|_| !has_crashed) {
        leaks::search(&mut context, &own_roots);
    }
    let exact = found.census.exact && registry::has_been_alone_since(releases) && !process::had_other_threads();
    context.events.landmark(Level::Allocations, &Note::Census(Census { exact, ..found.census }));
    inventory::take_final();
    records::append(&match ending {
        Ending::Orderly(status) | Ending::AtOnce(status) => Record::Exited(status),
        Ending::Signal(signal) => Record::Killed(signal),
    });
    trace::shrink();
}
