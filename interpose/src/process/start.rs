//! Start-up. It happens in the first hook, which may be long before our constructor.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::{config, fork, thread};
use crate::check::guard_sites;
use crate::hooks::allocators;
use crate::loader::{modules, symbols};
use crate::sys::lock::Lock;
use crate::sys::stderr;
use crate::trace::epoch;
use crate::{crash, trace};

static STARTED: AtomicBool = AtomicBool::new(false);
pub static STARTING: Lock<()> = Lock::new(());

pub fn has_started() -> bool {
    STARTED.load(Acquire)
}

/// Starts the process, or in a forked child its own trace. Returns false if that is what was interrupted.
#[cold]
pub fn ensure() -> bool {
    let Some(_starting) = STARTING.lock() else { return false };
    if !epoch::is_in_new_process() {
        return true;
    }
    if has_started() {
        fork::start_child();
        return true;
    }
    symbols::adopt_builtins();
    crate::arch::wide::detect();
    symbols::count_startup_objects();
    stderr::remember();
    fork::remember_process();
    config::read();
    trace::open(None);
    modules::start();
    allocators::detect();
    guard_sites::start();
    thread::start();
    crash::dispositions::install();
    STARTED.store(true, Release);
    epoch::start_at(1);
    true
}

/// What may take libc's locks waits for the constructor, since a hook may have been called under one.
#[cfg(not(test))]
extern "C" fn constructor() {
    drop(super::context::Context::enter(crate::arch::Registers::here()));
    trace::clock::use_libc_if_ready();
    fork::register_handlers();
    super::exit::register_handler();
    crate::hooks::cold::resolve();
    crate::cuda::start();
}

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = constructor;
