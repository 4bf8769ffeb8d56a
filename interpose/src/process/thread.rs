//! The state that a thread's hooks work with. It is never freed: a new thread takes over an ended one's.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::{config, identity, locals};
use crate::check::guard_sites::{self, GuardedSites};
use crate::check::known::Known;
use crate::crash::signal_stack;
use crate::heap::arena::Arena;
use crate::heap::local::Local;
use crate::hooks::allocators;
use crate::sys::list::List;
use crate::sys::lock::Lock;
use crate::trace::epoch;
use crate::trace::events::Writer;
use crate::unwind::cache::Stacks;
use crate::{arch, leaks, sys};

/// The kernel keeps other mappings at least this far from the main thread's stack.
const MAIN_STACK_BYTES: (usize, usize) = (120 << 20, 1 << 30);
/// Assumed of a thread that libc started by itself.
const UNKNOWN_STACK_BYTES: usize = 1 << 20;
/// Past this many threads they share their quarantines' memory.
const FULL_QUARANTINES: usize = 32;
/// Other destructors may still allocate, so ours asks to be called again until glibc's last round.
const EXIT_ROUNDS: u8 = 4;

pub struct Work {
    /// The epoch in which [`Work::synchronise`] last ran.
    pub epoch: u64,
    pub heap: Local,
    pub stacks: Stacks,
    pub events: Writer,
    pub known: Known,
    pub guarded: GuardedSites,
    code_generation: u32,
}

pub struct Thread {
    /// The stack pointer of the hook that is using `work`, or 0.
    pub busy: AtomicUsize,
    pub work: UnsafeCell<Work>,
    pub arena: &'static Lock<Arena>,
    /// What `pthread_create` was given: the function, its argument and the stack's size.
    pub launch: [AtomicUsize; 3],
    /// A signal stack's mapping, kept for the next thread.
    pub signal_stack: AtomicUsize,
    in_use: AtomicBool,
}

// SAFETY: `work` is only reached through a `Context`, by the one thread that has claimed the state.
unsafe impl Sync for Thread {}

static ALL: List<Thread> = List::new();
static COUNT: AtomicU32 = AtomicU32::new(0);
static EXIT_KEY: AtomicU32 = AtomicU32::new(u32::MAX);
static CODE_GENERATION: AtomicU32 = AtomicU32::new(0);
/// Held while a state is made, so that a fork finds every arena.
pub static GROWING: Lock<()> = Lock::new(());

pub fn all() -> impl Iterator<Item = &'static Thread> {
    ALL.iter()
}

pub fn in_use() -> impl Iterator<Item = &'static Thread> {
    all().filter(|thread| thread.in_use.load(Acquire))
}

/// Has every thread drop what it knows about addresses in modules, since one is gone.
pub fn forget_code() {
    CODE_GENERATION.fetch_add(1, Release);
    epoch::raise();
}

pub fn start() {
    let mut key = 0;
    // SAFETY: writes only `key`, and takes no lock.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } == 0 {
        EXIT_KEY.store(key, Relaxed);
    }
    let size = sys::limit(libc::RLIMIT_STACK).unwrap_or(usize::MAX).clamp(MAIN_STACK_BYTES.0, MAIN_STACK_BYTES.1);
    if sys::process_id() == Some(sys::thread_id()) {
        locals::get().set_stack(identity::main_stack_top().saturating_sub(size)..identity::main_stack_top());
    }
}

impl Work {
    /// Catches up with whatever the epoch was raised for.
    #[cold]
    pub fn synchronise(&mut self) {
        self.epoch = epoch::current();
        std::sync::atomic::fence(Acquire);
        let (locals, code_generation) = (locals::get(), CODE_GENERATION.load(Acquire));
        self.events.synchronise(locals.id.get());
        self.stacks.move_to(locals.stack());
        let quarantine = config::options().quarantine as usize * FULL_QUARANTINES
            / FULL_QUARANTINES.max(COUNT.load(Relaxed) as usize);
        self.heap.configure(allocators::is_ours() && !guard_sites::is_active(), quarantine);
        if std::mem::replace(&mut self.code_generation, code_generation) != code_generation {
            self.stacks.forget_code();
            self.events.forget_code();
            self.known.forget();
        }
    }
}

impl Thread {
    /// Takes an idle state, or makes one.
    pub fn claim() -> Option<&'static Thread> {
        let idle = all().find(|thread| !thread.in_use.load(Relaxed) && !thread.in_use.swap(true, Acquire));
        let thread = idle.or_else(Self::make)?;
        // Whoever uses it next must synchronise it, and logs after its last user.
        epoch::raise();
        Some(thread)
    }

    #[inline(never)]
    fn make() -> Option<&'static Thread> {
        let _growing = GROWING.lock();
        let (heap, events, known) = (Local::new()?, Writer::new(COUNT.fetch_add(1, Relaxed))?, Known::new());
        Some(ALL.push(Thread {
            busy: AtomicUsize::new(0),
            arena: heap.arena,
            work: UnsafeCell::new(Work {
                epoch: u64::MAX,
                heap,
                stacks: Stacks::new(),
                events,
                known,
                guarded: GuardedSites::new(),
                code_generation: 0,
            }),
            launch: Default::default(),
            signal_stack: AtomicUsize::new(0),
            in_use: AtomicBool::new(true),
        }))
    }

    pub fn release(&self) {
        self.launch[1].store(0, Relaxed);
        epoch::raise();
        self.in_use.store(false, Release);
    }

    /// Makes this the calling thread's own state until it ends.
    pub fn attach(&'static self) {
        let locals = locals::get();
        locals.id.set(sys::thread_id());
        if locals.stack().is_empty() {
            set_stack_size(UNKNOWN_STACK_BYTES);
        }
        locals.thread.set(Some(self));
        signal_stack::install(self);
        rearm();
    }
}

/// glibc keeps a thread's descriptor at the top of its stack, within the size that was asked for.
pub fn set_stack_size(size: usize) {
    let top = arch::thread_pointer();
    locals::get().set_stack(top.saturating_sub(size.saturating_sub(arch::PAGE))..top);
}

/// Whether the calling thread has run its last destructor, after which its hooks borrow a state.
pub fn has_ended() -> bool {
    locals::get().exit_rounds.get() >= EXIT_ROUNDS - 1
}

fn rearm() {
    // SAFETY: an invalid key is refused. If this allocates, the hook finds the state attached.
    unsafe { libc::pthread_setspecific(EXIT_KEY.load(Relaxed), std::ptr::dangling()) };
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    let locals = locals::get();
    locals.exit_rounds.set(locals.exit_rounds.get() + 1);
    if !has_ended() {
        return rearm();
    }
    leaks::roots::note_ended_thread();
    if let Some(thread) = locals.thread.take() {
        signal_stack::remove(thread);
        // A state that a cancelled hook was using may be half changed.
        if thread.busy.load(Relaxed) == 0 {
            thread.release();
        }
    }
}
