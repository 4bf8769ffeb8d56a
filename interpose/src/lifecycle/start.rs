//! Start-up. It happens in the first hook, which may be long before our constructor.

#![forbid(unsafe_code)]

use cutrace_format::record::Record;

use super::{exit, fork, requests};
use crate::arch::{Registers, wide};
use crate::check::{allocators, device, guard_sites, trial};
use crate::env::{config, epoch, identity, process};
use crate::heap::table;
use crate::loader::modules::{self, Module};
use crate::loader::{symbols, thread_locals};
use crate::sys::lock::Lock;
use crate::sys::{sandbox, stderr};
use crate::thread::{registry, sampler, summons};
use crate::unwind::python::pools;
use crate::{crash, cuda, trace};

static STARTING: Lock<()> = Lock::new(());

/// Starts the process, or in a forked child its own trace. Returns false if that is what was interrupted.
#[cold]
pub(super) fn ensure() -> bool {
    let Some(_starting) = STARTING.lock() else { return false };
    if !epoch::is_in_new_process() {
        return true;
    }
    if process::has_started() {
        fork::start_child();
        return true;
    }
    symbols::adopt_builtins();
    symbols::count_startup_objects();
    symbols::find_arguments();
    stderr::remember();
    process::remember_id();
    config::read(symbols::own_name());
    // A call that a debugger repeats must not take a quick path.
    if !identity::hides_feature(wide::FEATURE) && !crate::check::trap::is_on() {
        wide::detect();
    }
    trace::open(None, false);
    crate::inventory::start(false);
    modules::start(on_module_loaded);
    // Other threads have their variables within their stacks, which are looked into anyway.
    thread_locals::start(table::mark_module);
    device::offer(&cuda::Blocks);
    allocators::detect();
    guard_sites::start();
    trial::start();
    if !guard_sites::is_active() && !trial::is_active() {
        sampler::start();
        modules::all().for_each(sampler::notice_module);
    }
    registry::start();
    crash::start(crash::Lifecycle { start_child: ensure, before_death: exit::before_death });
    process::mark_started();
    epoch::start_at(1);
    requests::start();
    true
}

fn on_module_loaded(module: &Module) {
    table::mark_module(module.range.clone());
    log_module(module);
    pools::notice_module(module);
    sampler::notice_module(module);
}

/// Makes sure that the current trace describes the module.
pub(super) fn log_module(module: &Module) {
    if module.is_new_to_trace() {
        trace::records::introduce(&Record::Module(module.record.clone()).to_bytes());
    }
}

/// What may take libc's locks waits for the constructor, since a hook may have been called under one.
pub fn in_constructor() {
    drop(super::enter(Registers::here()));
    sandbox::set_exemptions(sandbox::exemptions());
    trace::clock::use_libc_if_ready();
    // Before glibc 2.34, libpthread's own constructor installs a handler.
    summons::keep_handler();
    fork::register_handlers();
    exit::register_handler();
    pools::start();
    cuda::start();
}
