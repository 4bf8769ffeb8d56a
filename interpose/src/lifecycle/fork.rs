//! `fork`: the heap's locks are held across it, and the child leaves its parent's trace.
//!
//! Our handlers are registered before anybody else's, so ours prepares last and continues first, as
//! glibc's own malloc does. The child starts its trace at its first hook, since many only call `exec`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cutrace_format::record::Fork;

use super::{requests, start};
use crate::arch::Registers;
use crate::check::findings;
use crate::env::process::{self, FORK_EPOCH};
use crate::env::{config, epoch, locals};
use crate::loader::modules;
use crate::loader::symbols::real;
use crate::sys::lock::{Guard, Lock};
use crate::thread::{pause, registry, sampler};
use crate::trace::habits::{self, Expectation};
use crate::unwind::intern;
use crate::{arch, crash, heap, sys, trace};

struct Held {
    _growing: Option<Guard<'static, ()>>,
    _heap: heap::fork::Locks,
    expectation: Expectation,
}

/// Only the thread that holds libc's list of streams uses this.
static HELD: Lock<Option<Held>> = Lock::new(None);
static PARENT_TRACE: AtomicU64 = AtomicU64::new(0);

pub fn register_handlers() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        let handlers = [prepare, in_parent, in_child].map(|handler: extern "C" fn()| handler as usize);
        // SAFETY: three handlers, and no module to unregister them with.
        unsafe { real!(c"__register_atfork").call([handlers[0], handlers[1], handlers[2], 0]) };
    }
}

extern "C" fn prepare() {
    arch::align_stack();
    // A process that has not started its trace yet could not be named as a parent.
    let stack = super::enter(Registers::here()).map_or(0, |mut context| context.stack());
    trace::publish();
    // libc takes this next. A thread that holds it may be waiting for one that is about to allocate.
    // SAFETY: a recursive lock, which both other handlers let go of.
    unsafe { real!(c"_IO_list_lock").call([]) };
    let expectation = habits::expect(intern::hash_of_innermost(stack, usize::MAX));
    let held = Held { _growing: registry::GROWING.lock(), _heap: heap::fork::lock_all(), expectation };
    if let Some(mut slot) = HELD.lock() {
        *slot = Some(held);
    }
    FORK_EPOCH.store(epoch::raise(), Relaxed);
}

fn let_go() -> Expectation {
    let held = HELD.lock().and_then(|mut held| held.take());
    held.map(|held| held.expectation).unwrap_or_default()
}

extern "C" fn in_parent() {
    arch::align_stack();
    FORK_EPOCH.store(0, Relaxed);
    sampler::after_fork();
    let_go();
    // SAFETY: `prepare` took it.
    unsafe { real!(c"_IO_list_unlock").call([]) };
}

extern "C" fn in_child() {
    arch::align_stack();
    let expectation = let_go();
    // SAFETY: the child's only thread holds it, or libc has reset it already.
    unsafe { real!(c"_IO_list_resetlock").call([]) };
    epoch::wipe();
    leave_parent(expectation);
}

fn leave_parent(expectation: Expectation) {
    habits::in_forked_child(expectation);
    let own = registry::own();
    if registry::in_use().any(|thread| own.is_none_or(|own| !std::ptr::eq(own, thread))) {
        process::note_other_threads();
    }
    let parents = trace::leave();
    PARENT_TRACE.store(parents.map_or(0, |file| file.header.trace_id), Relaxed);
    // A signal handler forked in the middle of a hook, which may yet finish writing its event.
    if own.is_some_and(|own| own.busy.load(Relaxed) != 0) {
        // SAFETY: the child has only just left `fork`, and mapped nothing.
        parents.map(|file| unsafe { file.blank_out() });
    }
    process::remember_id();
    locals::thread_id().set(sys::thread_id());
    findings::forget();
    sampler::in_forked_child();
    pause::in_forked_child();
    requests::in_forked_child();
    crash::in_forked_child();
    crate::cuda::after_fork_in_child();
}

/// Runs in a child's first hook, also after a fork that ran no handlers.
pub fn start_child() {
    let seen = FORK_EPOCH.swap(0, Relaxed);
    if seen == 0 {
        process::note_other_threads();
        leave_parent(Expectation::default());
    }
    let first = if seen == 0 { epoch::inherited() + 1 } else { seen };
    if !config::options().no_follow {
        intern::forget_logged();
        trace::open(Some(Fork { parent_trace: PARENT_TRACE.load(Relaxed), epoch: first }), habits::will_exec());
        modules::all().for_each(start::log_module);
        crate::inventory::start(true);
    }
    // Later than any epoch that a thread state has seen, so that each of them synchronises.
    epoch::start_at(first.max(epoch::inherited()) + registry::count() as u64 + 1);
    requests::listen();
}
