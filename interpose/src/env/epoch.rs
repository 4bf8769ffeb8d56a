//! The epoch, which orders events across threads; see `cutrace_format::event`.
//!
//! Every hook compares it with the value that its thread saw last, so raising it is also how all
//! threads are made to look up. It lives on a page that the kernel wipes in a child, which makes the
//! first hook there notice even a fork that ran no handlers. Old kernels and gVisor do not, and
//! there it is wiped by hand.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::arch::PAGE;
use crate::sys::{self, memory};

#[repr(C, align(4096))]
struct Page {
    epoch: AtomicU64,
    is_original: AtomicBool,
}

/// Two pages, so that the second is surely anonymous memory: the first page of `.bss` is the file's.
static WIPED: [Page; 2] = [const { Page { epoch: AtomicU64::new(0), is_original: AtomicBool::new(false) } }; 2];
static SURVIVING_COPY: AtomicU64 = AtomicU64::new(0);
static KERNEL_WIPES: AtomicBool = AtomicBool::new(false);

thread_variable! {
    /// The id of the process in which the thread was about to fork, or 0.
    fn forking_in() -> &Cell<u32>;
}

#[inline(always)]
pub fn current() -> u64 {
    WIPED[1].epoch.load(Relaxed)
}

/// Returns the new epoch.
pub fn raise() -> u64 {
    if is_in_new_process() {
        return 0;
    }
    let epoch = WIPED[1].epoch.fetch_add(1, SeqCst) + 1;
    SURVIVING_COPY.store(epoch, Relaxed);
    epoch
}

/// Makes sure that the epoch is later than `epoch`.
pub fn pass(epoch: u64) {
    if current() <= epoch {
        raise();
    }
}

/// The last epoch before the page was wiped.
pub fn inherited() -> u64 {
    SURVIVING_COPY.load(Relaxed)
}

pub fn start_at(epoch: u64) {
    let page = &raw const WIPED[1] as usize;
    // SAFETY: zero is a valid state of the page.
    let wipes = unsafe { memory::advise(page..page + PAGE, libc::MADV_WIPEONFORK) }.is_ok();
    KERNEL_WIPES.store(wipes, Relaxed);
    SURVIVING_COPY.store(epoch, Relaxed);
    WIPED[1].epoch.store(epoch, SeqCst);
    WIPED[1].is_original.store(true, SeqCst);
}

/// The calling thread is about to fork in a way that runs no handlers. Where the kernel does not wipe, its next
/// hook looks whether it is the child.
pub fn expect_fork() {
    if !KERNEL_WIPES.load(Relaxed) {
        raise();
        forking_in().set(sys::process_id().unwrap_or(0));
    }
}

/// True before start-up, and in a forked child until it has started its own trace.
pub fn is_in_new_process() -> bool {
    if let before @ 1.. = forking_in().take()
        && sys::process_id() != Some(before)
    {
        wipe();
    }
    !WIPED[1].is_original.load(SeqCst)
}

pub fn wipe() {
    WIPED[1].is_original.store(false, SeqCst);
    WIPED[1].epoch.store(0, SeqCst);
}
