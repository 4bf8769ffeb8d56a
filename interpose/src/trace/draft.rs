//! A forked child that is [expected to exec](super::habits) keeps its trace in memory, as a *draft*.
//!
//! An exec drops the draft. Anything else that is worth a file *publishes* it: a finding or another essential record,
//! a thread, a fork, a filter, or simply going on for too long. The file then takes the draft's place at the same
//! addresses, so no writer notices.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::file::{TraceFile, map_file, write_header};
use super::{create, habits};
use crate::arch::PAGE;
use crate::env::epoch;
use crate::sys::{self, Errno, memory, spare_stack};

/// A child that is still logging after this long is not merely preparing an exec.
pub const LONGEST_MICROS: u64 = 20_000;
/// Too few for a whole chunk of events.
const MOST_PAGES: usize = 15;

#[derive(Default)]
pub struct Draft {
    is_open: AtomicBool,
    /// The addresses of the slots' pages that writers have asked for.
    pages: [AtomicUsize; MOST_PAGES],
    count: AtomicUsize,
}

impl Draft {
    pub fn open() -> Self {
        Self { is_open: AtomicBool::new(true), ..Self::default() }
    }

    /// Returns false if the pages do not fit.
    pub fn take_in(&self, range: Range<usize>) -> bool {
        range.step_by(PAGE).all(|page| {
            let place = self.pages.get(self.count.fetch_add(1, Relaxed));
            place.inspect(|place| place.store(page, Relaxed)).is_some()
        })
    }
}

impl TraceFile {
    pub fn is_draft(&self) -> bool {
        self.draft.is_open.load(Relaxed)
    }

    /// Gives a draft its file.
    #[inline]
    pub fn publish(&self) {
        if self.is_draft() {
            // Signals are blocked there, so no handler logs between the copy and the move.
            spare_stack::run(&mut || self.publish_alone());
        }
    }

    #[cold]
    fn publish_alone(&self) {
        if !self.draft.is_open.swap(false, Relaxed) {
            return;
        }
        habits::note_stay();
        if let Err(error) = create::with_new_file(&self.path, &self.header, |file| self.move_into(file)) {
            super::give_up_draft(self, error);
        }
        // The inventory that a child starts with has waited for this.
        epoch::raise();
    }

    fn move_into(&self, file: &sys::file::File) -> sys::Result<()> {
        self.inode.store(file.status()?.st_ino, Relaxed);
        let view = map_file(file, &self.header)?;
        let in_view = |page: usize| view.start + (page - self.start);
        let slots_pages = self.draft.pages.iter().map(|page| page.load(Relaxed)).filter(|page| *page != 0);
        let has_room = slots_pages.chain([self.start]).all(|page| {
            let is_secured = memory::secure(in_view(page)..in_view(page) + PAGE);
            if is_secured {
                // SAFETY: the page lies in the draft, and the view is as long. The child has no other thread.
                unsafe { (in_view(page) as *mut u8).copy_from_nonoverlapping(page as *const u8, PAGE) };
            }
            is_secured
        });
        // SAFETY: the view's first page is secured. It has all that the draft holds, and so can replace it. If that
        // fails, nobody has seen the view.
        unsafe {
            let moved = if has_room {
                write_header(view.start, &self.header);
                memory::remap(view.clone(), view.len(), libc::MREMAP_FIXED, self.start)
            } else {
                Err(Errno(libc::ENOSPC))
            };
            moved.map(drop).inspect_err(|_| memory::unmap(view))
        }
    }
}
