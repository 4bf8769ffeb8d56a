//! Which thread has which state. None is ever freed: a new thread takes over an ended one's.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::context::Context;
use super::state::ThreadState;
use super::{ended, signal_stack, summons};
pub use crate::env::locals::set_stack_size;
use crate::env::{epoch, locals};
use crate::sys::list::List;
use crate::sys::lock::Lock;
use crate::{arch, sys};

/// The kernel keeps other mappings at least this far from the main thread's stack.
const MAIN_STACK_BYTES: (usize, usize) = (120 << 20, 1 << 30);
/// Assumed of a thread that libc started by itself.
const UNKNOWN_STACK_BYTES: usize = 1 << 20;
/// Other destructors may still allocate, so ours asks to be called again until glibc's last round.
const EXIT_ROUNDS: u8 = 4;

pub struct Thread {
    /// The stack pointer of the hook that is using `state`, or 0.
    pub busy: AtomicUsize,
    /// The stack of a block that the general path is allocating, and to which nothing may point yet; or 0.
    pub allocating: AtomicU32,
    pub(super) state: UnsafeCell<ThreadState>,
    /// From `pthread_create`: the function, its argument, the stack's size, the exemptions from sandboxes, and the
    /// creator's id and stack.
    pub launch: [AtomicUsize; 6],
    pub(super) signal_stack: Lock<Option<signal_stack::Kept>>,
    in_use: AtomicBool,
}

// SAFETY: `state` is only reached through a `Context`, by the one thread that has claimed the state.
unsafe impl Sync for Thread {}

static ALL: List<Thread> = List::new();
static COUNT: AtomicU32 = AtomicU32::new(0);
static RELEASES: AtomicU32 = AtomicU32::new(0);
static EXIT_KEY: AtomicU32 = AtomicU32::new(u32::MAX);
/// Held while a state is made, so that a fork finds every arena.
pub static GROWING: Lock<()> = Lock::new(());

thread_variable! {
    /// What the thread's hooks work with, between its first hook and its last destructor.
    pub(super) fn own_thread() -> &Cell<Option<&'static Thread>>;
}

thread_variable! {
    /// Counts the rounds of thread-specific destructors that have run.
    fn exit_rounds() -> &Cell<u8>;
}

pub fn own() -> Option<&'static Thread> {
    own_thread().get()
}

/// How many states there are.
pub fn count() -> usize {
    COUNT.load(Relaxed) as usize
}

pub fn all() -> impl Iterator<Item = &'static Thread> {
    ALL.iter()
}

pub fn in_use() -> impl Iterator<Item = &'static Thread> {
    all().filter(|thread| thread.in_use.load(Acquire))
}

/// Changes whenever a thread gives up a state.
pub fn releases() -> u32 {
    RELEASES.load(Acquire)
}

/// Whether no other thread has had a state since [`releases`] gave this number.
pub fn has_been_alone_since(earlier_releases: u32) -> bool {
    in_use().count() == 1 && releases() == earlier_releases
}

pub fn start() {
    let mut key = 0;
    // SAFETY: writes only `key`, and takes no lock.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } == 0 {
        EXIT_KEY.store(key, Relaxed);
    }
    let size = sys::limit(libc::RLIMIT_STACK).unwrap_or(usize::MAX).clamp(MAIN_STACK_BYTES.0, MAIN_STACK_BYTES.1);
    if sys::process_id() == Some(sys::thread_id()) {
        locals::set_main_stack_size(size);
    }
}

impl Thread {
    /// Takes an idle state, or makes one.
    pub fn claim() -> Option<&'static Thread> {
        // The oldest states have spans of their own.
        let oldest_idle = || all().filter(|thread| !thread.in_use.load(Relaxed)).last();
        let idle = std::iter::from_fn(oldest_idle).find(|thread| !thread.in_use.swap(true, Acquire));
        let thread = idle.or_else(Self::make)?;
        // Whoever uses it next must synchronise it, and logs after its last user.
        epoch::raise();
        Some(thread)
    }

    #[inline(never)]
    fn make() -> Option<&'static Thread> {
        let _growing = GROWING.lock();
        let state = ThreadState::new(COUNT.fetch_add(1, Relaxed))?;
        Some(ALL.push(Thread {
            busy: AtomicUsize::new(0),
            allocating: AtomicU32::new(0),
            state: UnsafeCell::new(state),
            launch: Default::default(),
            signal_stack: Lock::new(None),
            in_use: AtomicBool::new(true),
        }))
    }

    pub fn release(&self) {
        self.launch[1].store(0, Relaxed);
        epoch::raise();
        RELEASES.fetch_add(1, Relaxed);
        self.in_use.store(false, Release);
    }

    /// Makes this the calling thread's own state until it ends.
    pub fn attach(&'static self) {
        locals::thread_id().set(sys::thread_id());
        if locals::stack().is_empty() {
            set_stack_size(UNKNOWN_STACK_BYTES);
        }
        own_thread().set(Some(self));
        signal_stack::install(self);
        summons::keep_handler();
        rearm();
    }
}

/// Whether the calling thread has run its last destructor, after which its hooks borrow a state.
pub fn has_ended() -> bool {
    exit_rounds().get() >= EXIT_ROUNDS - 1
}

fn rearm() {
    // SAFETY: an invalid key is refused. If this allocates, the hook finds the state attached.
    unsafe { libc::pthread_setspecific(EXIT_KEY.load(Relaxed), std::ptr::dangling()) };
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    exit_rounds().set(exit_rounds().get() + 1);
    if !has_ended() {
        return rearm();
    }
    ended::note_own_stack();
    if let Some(mut context) = own().and_then(|_| Context::enter(arch::Registers::here())) {
        context.vacate();
    }
    if let Some(thread) = own_thread().take() {
        signal_stack::remove(thread);
        // A state that a cancelled hook was using may be half changed.
        if thread.busy.load(Relaxed) == 0 {
            thread.release();
        }
    }
}
