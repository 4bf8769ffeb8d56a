//! Gives a thread's stacks their ids: from memory where it can, and otherwise by a walk.

use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::record::Frame;

use super::intern::{self, Claim};
use super::recent::RecentStacks;
use super::walk::{BlockFinder, Rules, Walk};
use crate::arch::wide::Wide;
use crate::arch::{Registers, WORD};
use crate::env::locals;
use crate::sys::table::{Table, mix};

/// Deeper stacks keep their innermost frames.
pub const MOST_FRAMES: usize = 128;
const MOST_SITES: usize = 1 << 16;

/// Python's parser alone has millions of stacks. Once ids run short, a new one keeps only this many frames.
const SHORT_FRAMES: usize = 16;
/// A deep stack is cut within this many frames of the limit, at a return address that its hash picks. Stacks
/// that differ only in their innermost frames then start alike, and share their nodes.
const CUT_WINDOW: usize = 24;
const ONE_CUT_IN: u64 = 8;

pub struct Stacks {
    pub rules: Rules,
    block_at: BlockFinder,
    /// The thread's own stack, the only one that is cached: others may shrink or vanish.
    own: Range<usize>,
    recent: RecentStacks,
    sites: Table<StackId>,
    /// The last stack that was walked, outermost frame first. The next one usually starts the same way.
    previous: Vec<(Frame, StackId)>,
    walked: Vec<Frame>,
    places: Vec<u32>,
}

impl Stacks {
    pub const fn new(block_at: BlockFinder) -> Self {
        Self {
            rules: Rules::new(),
            block_at,
            own: 0..0,
            recent: RecentStacks::new(),
            sites: Table::new(),
            previous: Vec::new(),
            walked: Vec::new(),
            places: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn own(&self) -> &Range<usize> {
        &self.own
    }

    pub fn move_to_this_thread(&mut self) {
        let own = locals::stack();
        if own != self.own {
            self.own = own;
            self.recent.forget();
        }
    }

    pub fn forget_code(&mut self) {
        self.rules = Rules::new();
        self.sites.clear();
        self.recent.forget();
    }

    pub fn walk(&mut self, from: Registers) -> Walk<'_> {
        Walk::new(&mut self.rules, from, self.block_at)
    }

    /// The stack that has only the frame of this return address.
    pub fn site(&mut self, pc: usize) -> StackId {
        self.sites.get(pc as u64).copied().unwrap_or_else(|| {
            let site = intern::child(Claim::Site, 0, self.rules.at(pc).frame).unwrap_or(0);
            if self.sites.len() < MOST_SITES && pc != 0 {
                self.sites.insert(pc as u64, site);
            }
            site
        })
    }

    /// The stack of a frame that is live on this thread.
    pub fn capture(&mut self, from: Registers) -> StackId {
        match Wide::get() {
            Some(wide) => self.capture_quickly(wide, from),
            None => self.find(from.pc, from.sp, from.fp),
        }
    }

    #[inline(always)]
    pub fn capture_quickly(&mut self, wide: Wide, from: Registers) -> StackId {
        self.recent.guess(wide, from).unwrap_or_else(|| self.find(from.pc, from.sp, from.fp))
    }

    /// Takes the registers one by one, so that the fast path need not lay them out in memory.
    #[cold]
    #[inline(never)]
    fn find(&mut self, pc: usize, sp: usize, fp: usize) -> StackId {
        let from = Registers { pc, sp, fp };
        self.recent.search(from).unwrap_or_else(|gap| {
            let (stack, is_cacheable) = self.walk_and_intern(from);
            if is_cacheable {
                // SAFETY: the places are on the thread's own stack, and `move_to_this_thread` forgets them with it.
                unsafe { self.recent.remember(from, gap, &self.places, stack) };
            }
            stack
        })
    }

    /// Also says whether `places` now holds where all the return addresses lay.
    fn walk_and_intern(&mut self, from: Registers) -> (StackId, bool) {
        let Registers { pc, sp, .. } = from;
        self.walked.clear();
        self.places.clear();
        let mut cacheable = self.own.contains(&sp) && sp.is_multiple_of(WORD);
        for step in Walk::new(&mut self.rules, from, self.block_at).take(MOST_FRAMES) {
            if !step.code.is_ours {
                self.walked.push(step.code.frame);
            }
            if self.walked.len() + CUT_WINDOW > MOST_FRAMES
                && (mix(step.code.frame.address, 0) >> 32).is_multiple_of(ONE_CUT_IN)
            {
                break;
            }
            if let Some(caller) = step.caller {
                cacheable &= !step.code.is_signal_return()
                    && caller.sp <= self.own.end
                    && caller.sp.wrapping_sub(sp) <= u32::MAX as usize;
                self.places.push((caller.sp.wrapping_sub(sp + WORD) / WORD) as u32);
            }
        }
        // Only the CUDA hooks take their stacks from inside the library.
        let whole = if self.rules.at(pc).is_ours { Claim::CudaCall } else { Claim::WholeStack };
        let attempts = [(whole, MOST_FRAMES), (Claim::ShortStack, SHORT_FRAMES), (Claim::Site, 1)];
        (attempts.into_iter().find_map(|(claim, frames)| self.intern_walked(claim, frames)).unwrap_or(0), cacheable)
    }

    /// Cuts the walked stack to its innermost frames, and gives that an id.
    fn intern_walked(&mut self, claim: Claim, frames: usize) -> Option<StackId> {
        if let dropped @ 1.. = self.walked.len().saturating_sub(frames) {
            self.walked.truncate(frames);
            self.places.truncate(self.places.len().saturating_sub(dropped));
        }
        let shared =
            self.walked.iter().rev().zip(&self.previous).take_while(|(frame, (before, _))| *frame == before).count();
        self.previous.truncate(shared);
        let mut stack = self.previous.last().map_or(0, |(_, id)| *id);
        for frame in self.walked.iter().rev().skip(shared) {
            stack = intern::child(claim, stack, *frame)?;
            self.previous.push((*frame, stack));
        }
        Some(stack)
    }
}
