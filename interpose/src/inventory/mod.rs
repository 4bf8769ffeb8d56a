//! Counts the live blocks by allocation stack, so that the profile outlives the events that made them.
//!
//! The heap's own words say what is live, so `malloc` and `free` do nothing for this. An inventory is taken
//! when the ring's [turnover](crate::trace::turnover) calls for one, and at the end if events were lost. A
//! forked child cannot tell whether its parent will keep the events of what it inherited, so it takes one
//! at its start and at its end, unless that would cost far more than the fork.

#![forbid(unsafe_code)]

mod device;
mod tally;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::event::CudaEvent;
use cutrace_format::inventory::Stamp;
use cutrace_format::options::Level;

use crate::env::{config, epoch};
use crate::sys::lock::Lock;
use crate::sys::spare_stack;
use crate::sys::zeroed::Lasting;
use crate::trace::file::TraceFile;
use crate::trace::shelf::{self, Shelf};
use crate::trace::{self, clock};
use device::CudaBlocks;
use tally::Tally;

/// The largest heaps, in slots, that a child counts at its start and at its end while nothing is being lost.
const MOST_SLOTS_AT_CHILD_START: u64 = 64 << 10;
const MOST_SLOTS_AT_CHILD_END: u64 = 1 << 20;
/// While nothing is being lost, the list has only the largest blocks, on this many sheets.
const SHORT_LIST: usize = 4;

/// What belongs to one trace. A forked child makes its own, since another thread may have held the locks.
struct Books {
    shelf: Lock<Shelf>,
    cuda: Lock<CudaBlocks>,
    is_new_child: AtomicBool,
    /// It was forked, and no inventory has listed all that it inherited.
    depends_on_parent: AtomicBool,
    /// An ancestor was losing events when it forked.
    has_losing_ancestor: bool,
}

static BOOKS: Lasting<Books> = Lasting::empty();
/// Whether this process or an ancestor has had an inventory while losing events. A fork copies it.
static WAS_LOSING: AtomicBool = AtomicBool::new(false);

/// Called once for each trace, before its first event.
pub fn start(is_forked: bool) {
    let books = Books {
        shelf: Lock::new(Shelf::default()),
        cuda: Lock::new(CudaBlocks::default()),
        is_new_child: AtomicBool::new(is_forked),
        depends_on_parent: AtomicBool::new(is_forked),
        has_losing_ancestor: WAS_LOSING.load(Relaxed),
    };
    let has_events = config::options().record >= Level::Allocations;
    BOOKS.set(if has_events { Some(Box::leak(Box::new(books))) } else { None });
}

/// Follows a CUDA call that is being logged.
pub fn note_cuda(event: &CudaEvent) {
    if device::changes_blocks(event)
        && let Some(mut blocks) = BOOKS.get().and_then(|books| books.cuda.lock())
    {
        blocks.apply(event);
    }
}

/// For a thread that is between two calls on the heap. An inventory raises the epoch.
#[inline]
pub fn take_if_due() {
    if let (Some(file), Some(books)) = (trace::current(), BOOKS.get())
        && (file.turnover.is_due() || books.is_new_child.load(Relaxed) && !file.is_draft())
    {
        take_due(file, books);
    }
}

#[cold]
#[inline(never)]
fn take_due(file: &TraceFile, books: &Books) {
    let Some(mut shelf) = books.shelf.try_lock() else { return };
    let heap_slots = tally::heap_slots();
    let is_new_child = books.is_new_child.swap(false, Relaxed);
    if is_new_child && heap_slots <= MOST_SLOTS_AT_CHILD_START || file.turnover.is_due_for(heap_slots) {
        spare_stack::run(&mut || take(file, books, &mut shelf, false));
    }
}

/// The process image is ending. This takes nothing where the events tell the whole story.
#[inline(never)]
pub fn take_final() {
    let (Some(file), Some(books)) = (trace::current(), BOOKS.get()) else { return };
    let needs_own_count = books.depends_on_parent.load(Relaxed)
        && (books.has_losing_ancestor || tally::heap_slots() <= MOST_SLOTS_AT_CHILD_END);
    if is_losing(file) || needs_own_count {
        take_last(file, books);
    }
}

/// The same before an `exec`, which is what most children are there for, and should reach at once.
#[inline(never)]
pub fn take_before_exec() {
    if let (Some(file), Some(books)) = (trace::current(), BOOKS.get())
        && is_losing(file)
    {
        take_last(file, books);
    }
}

fn take_last(file: &TraceFile, books: &Books) {
    if let Some(mut shelf) = books.shelf.lock_unless_stuck() {
        spare_stack::run(&mut || take(file, books, &mut shelf, true));
    }
}

fn is_losing(file: &TraceFile) -> bool {
    file.turnover.is_losing() || file.control().events_unrecorded.load(Relaxed) > 0
}

fn take(file: &TraceFile, books: &Books, shelf: &mut Shelf, is_final: bool) {
    file.turnover.note_inventory();
    let is_losing = is_losing(file);
    WAS_LOSING.fetch_or(is_losing, Relaxed);
    let mut tally = Tally::new(if is_losing { shelf::longest_list(file) } else { SHORT_LIST });

    let Some(cuda) = books.cuda.lock_unless_stuck() else { return };
    let stamp = Stamp { epoch: epoch::raise(), micros: clock::micros(), is_final };
    cuda.iter().for_each(|block| tally.add(block));
    drop(cuda);
    tally.add_heap();

    let lists_all = tally.lists_all();
    if shelf.store(file, tally.into_sheets(stamp)) && lists_all {
        books.depends_on_parent.store(false, Relaxed);
    }
}
