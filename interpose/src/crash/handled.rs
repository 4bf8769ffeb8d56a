//! Faults that went to the program's handlers. One is a finding if the process ends before its handler does.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use cutrace_format::finding::Position;
use libc::{siginfo_t, ucontext_t};

use super::dispositions;
use super::fault::Fault;
use crate::arch::{WORD, signal_frame};
use crate::env::locals;
use crate::sys;
use crate::sys::memory::read_available;
use crate::sys::task::Task;
use crate::sys::zeroed::Zeroable;
use crate::thread::context::{Context, Occupied};
use crate::thread::masks;
use crate::unwind::walk::Step;

/// No handler is deeper than this when it ends the process,
const HANDLER_DEPTH: usize = 4096;
/// or has used more stack than this when it waits.
const HANDLER_BYTES: usize = 256 << 10;
/// A thread that has just woken the one that ends the process gets this long to fall asleep.
const NAPS: usize = 50;
const NAP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const SEGV_ACCERR: i32 = 2;

/// A signal frame, and enough of its content to tell it from a later one in the same place.
#[derive(Clone, Copy, Default)]
struct HandledFault {
    /// The address of the signal's context.
    context: usize,
    pc: usize,
    /// How many events the thread's stream had, or 0 if that could not be told.
    events: u64,
}

// SAFETY: its fields are all integers.
unsafe impl Zeroable for HandledFault {}

thread_variable! {
    /// The latest that went to the program's handlers, newest first.
    fn handled_faults() -> &Cell<[HandledFault; 3]>;
}

/// Where a fault came in its thread's calls.
#[derive(Clone, Copy)]
pub struct Origin {
    pub thread: u32,
    pub position: Position,
}

/// A fault whose handler has not returned.
pub struct Unfinished {
    frame: Box<(siginfo_t, ucontext_t)>,
    pub origin: Origin,
}

/// A thread's latest fault, for other threads to find. A torn one matches no frame.
struct Shared {
    thread: AtomicU32,
    words: [AtomicUsize; 4],
}

static HAS_ANY: AtomicBool = AtomicBool::new(false);
static LATEST: [Shared; 16] =
    [const { Shared { thread: AtomicU32::new(0), words: [const { AtomicUsize::new(0) }; _] } }; _];

impl HandledFault {
    fn origin(&self, thread: u32, stream: u32) -> Origin {
        Origin { thread, position: Position { stream, event: self.events } }
    }

    fn own_origin(&self, context: &Context) -> Origin {
        self.origin(locals::thread_id().get(), context.events.position().stream)
    }

    /// Copies the frame, if it is still there.
    fn read(&self, origin: Origin) -> Option<Unfinished> {
        // SAFETY: any bytes are these C structs, and no more than their sizes are copied.
        let frame = unsafe {
            let mut frame = Box::<(siginfo_t, ucontext_t)>::new_zeroed().assume_init();
            let info_address = signal_frame::info_address(self.context);
            let context = read_available(self.context, signal_frame::CONTEXT_BYTES);
            let info = read_available(info_address, size_of::<siginfo_t>());
            (&raw mut frame.0).cast::<u8>().copy_from(info.as_ptr(), info.len());
            (&raw mut frame.1).cast::<u8>().copy_from(context.as_ptr(), context.len());
            frame
        };
        let unfinished = Unfinished { frame, origin };
        let fault = unfinished.fault();
        (fault.registers().pc == self.pc && dispositions::is_watched(fault.signal())).then_some(unfinished)
    }
}

impl Unfinished {
    pub fn fault(&self) -> Fault<'_> {
        Fault { info: &self.frame.0, context: &self.frame.1 }
    }
}

pub fn has_any() -> bool {
    HAS_ANY.load(Relaxed)
}

/// In a forked child.
pub fn forget() {
    // Its parent's pages stay shared unless there is something to clear.
    if has_any() {
        HAS_ANY.store(false, Relaxed);
        handled_faults().take();
        LATEST.iter().for_each(|shared| shared.thread.store(0, Relaxed));
    }
}

/// Whether a handler would have no reason to wait but to have the crash reported. Runtimes stop threads
/// on purpose with protected pages, traps and forbidden system calls.
fn is_surely_a_crash(fault: &Fault) -> bool {
    fault.signal() == libc::SIGABRT
        || fault.recurs() && (fault.signal(), fault.info.si_code) != (libc::SIGSEGV, SEGV_ACCERR)
}

/// Notes the frame whose context is at `context`, so that it is recognised if the process ends while it is in use.
pub fn remember(context: usize, fault: &Fault) {
    let (handled_faults, id) = (handled_faults(), locals::thread_id());
    let position = Occupied::own(context).map(|state| state.events.position()).unwrap_or_default();
    let new = HandledFault { context, pc: fault.registers().pc, events: position.event };
    let [newest, older, _] = handled_faults.get();
    handled_faults.set([new, newest, older]);
    HAS_ANY.store(true, Relaxed);
    if is_surely_a_crash(fault) {
        let shared = &LATEST[id.get() as usize % LATEST.len()];
        let values = [new.context, new.pc, position.stream as usize, new.events as usize];
        shared.words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        shared.thread.store(id.get(), Release);
    }
}

/// For a fault of the calling thread's that has been to a handler.
pub fn origin_of(context: &Context, fault: &Fault) -> Option<Origin> {
    let frame = (std::ptr::from_ref(fault.context) as usize, fault.registers().pc);
    own_fault_at(frame).map(|handled| handled.own_origin(context))
}

fn own_fault_at(frame: (usize, usize)) -> Option<HandledFault> {
    handled_faults().get().into_iter().find(|handled| (handled.context, handled.pc) == frame)
}

/// The outermost fault whose handler the calling thread is still inside.
pub fn on_own_thread(context: &mut Context) -> Option<Unfinished> {
    let caller = context.caller;
    let context_of = |step: &Step| signal_frame::context_address(step.registers.sp - WORD);
    let signal_frames = context.stacks.walk(caller).take(HANDLER_DEPTH).filter(|step| step.code.is_signal_return());
    let outermost = signal_frames.filter_map(|step| own_fault_at((context_of(&step), step.caller?.pc))).last()?;
    outermost.read(outermost.own_origin(context))
}

fn waiting_in(own: &mut Context, shared: &Shared) -> Option<Unfinished> {
    let thread =
        Some(shared.thread.load(Acquire)).filter(|id| ![0, locals::thread_id().get()].contains(id)).map(Task)?;
    let [context, pc, stream, events] = shared.words.each_ref().map(|word| word.load(Relaxed));
    let handled = HandledFault { context, pc, events: events as u64 };
    let unfinished = handled.read(handled.origin(thread.0, stream as u32))?;
    // A frame may outlast its handler, which has returned if the signal is open again or the stack is elsewhere.
    let signal = unfinished.fault().signal();
    let is_blocked = || thread.blocked_signals().is_some_and(|blocked| blocked & masks::bit(signal) != 0);
    let mut looks = (0..NAPS).take_while(|_| is_blocked()).filter_map(|_| {
        thread.sleep().or_else(|| {
            sys::wait(&AtomicU32::new(0), 0, Some(&NAP));
            None
        })
    });
    let asleep = looks.next()?.frame()?;
    // After a jump out of the handler, it may also lie untouched within the frame of a later call.
    let is_buried = own
        .stacks
        .walk(asleep)
        .take(HANDLER_DEPTH)
        .take_while(|step| !step.code.is_signal_return())
        .any(|step| step.caller.is_some_and(|caller| caller.sp > context));
    (context.checked_sub(asleep.sp)? < HANDLER_BYTES && !is_buried).then_some(unfinished)
}

/// A fault in whose handler another thread is asleep, as it is while a crash reporter's thread does the work.
pub fn on_waiting_thread(context: &mut Context) -> Option<Unfinished> {
    LATEST.iter().find_map(|shared| waiting_in(context, shared))
}
