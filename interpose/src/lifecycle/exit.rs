//! The last checks. Nothing is torn down: destructors and other threads go on calling hooks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cutrace_format::event::{Census, Note};
use cutrace_format::finding::Detection;
use cutrace_format::options::Level;
use cutrace_format::record::Record;

use crate::arch::Registers;
use crate::check::stores;
use crate::crash::dispositions;
use crate::env::{config, epoch, process};
use crate::heap::sweep;
use crate::loader::modules;
use crate::loader::symbols::real;
use crate::thread::{pause, registry};
use crate::trace::{self, records};
use crate::{crash, leaks};

/// Registered before `main` starts, so it runs after the program's handlers and every library's destructors.
pub fn register_handler() {
    extern "C" fn on_exit(status: i32, _: usize) {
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
    crash::report_masked_fault(false);
    if !epoch::is_in_new_process() {
        crate::inventory::take_before_exec();
    }
    // A forked child that has called no hook is only there to exec, and should do so at once.
    let damages = (!epoch::is_in_new_process()).then(|| sweep::sweep(false)).flatten().unwrap_or_default().damages;
    if let Some(mut context) = damages.first().and_then(|_| super::enter(Registers::here())) {
        damages.iter().for_each(|damage| stores::report(&mut context, damage, Detection::AtExit));
    }
}

/// `is_orderly` is false for `_exit`, where the program has made no attempt to free anything.
#[inline(never)]
pub fn finish(status: i32, is_orderly: bool) {
    static FINISHED: AtomicU32 = AtomicU32::new(u32::MAX);
    if process::is_borrowing_memory()
        || FINISHED.swap(process::id(), Relaxed) == process::id() && !epoch::is_in_new_process()
    {
        return;
    }
    let has_crashed = crash::report_masked_fault(status != 0);
    let found = sweep::sweep(true).unwrap_or_default();
    // A forked child that has called no hook and done no damage needs no trace.
    if epoch::is_in_new_process() && found.damages.is_empty() {
        return;
    }
    let Some(mut context) = super::enter(Registers::here()) else { return };
    found.damages.iter().for_each(|damage| stores::report(&mut context, damage, Detection::AtExit));
    if is_orderly && !has_crashed {
        modules::rescan_if_changed();
        if config::options().leaks {
            leaks::search(&mut context, dispositions::is_ours(pause::SIGNAL));
        }
    }
    let exact = found.census.exact && registry::in_use().count() == 1 && !process::had_other_threads();
    context.events.landmark(Level::Allocations, &Note::Census(Census { exact, ..found.census }));
    crate::inventory::take_final();
    records::append(&Record::Exited(status));
    if let Some(file) = trace::current().filter(|file| !file.is_collected()) {
        file.shrink();
    }
}
