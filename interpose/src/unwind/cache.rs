//! A thread's memory of the stacks that it has had, so that most calls need no walk.
//!
//! An entry is found by the call site and the stack pointer, and lists where each return address lay.
//! Comparing those words takes independent loads, where a walk takes a chain of lookups. At the first
//! word that differs, the word found leads to the next entry to try, which goes on from there.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::StackId;
use cutrace_format::record::Frame;

use super::intern;
use super::walk::{Rules, Walk};
use crate::arch::{Registers, WORD};
use crate::sys::table::{Table, mix};

/// Deeper stacks keep their innermost frames.
pub const MOST_FRAMES: usize = 128;
/// The cache starts afresh when it has this many groups of checks, 1 MiB. While it is filled mostly with
/// stacks that it has had before, it grows instead, up to 32 MiB.
const FIRST_GROUPS: usize = 1 << 15;
const MOST_GROUPS: usize = 1 << 20;
const MOST_SITES: usize = 1 << 16;
const GROUP: usize = 4;
const COUNT_BITS: u32 = 8;
/// The depth for host calls in a process that uses CUDA. A training step allocates from tens of thousands of stacks
/// that are a hundred frames deep, mostly in the interpreter. CUDA calls keep their whole stacks.
const MOST_HOST_FRAMES_WITH_CUDA: usize = 48;
/// A deep stack is cut within this many frames of the limit, at a return address that its hash picks. Stacks
/// that differ only in their innermost frames then start alike, and share their nodes.
const CUT_WINDOW: usize = 24;
const ONE_CUT_IN: u64 = 8;

static USES_CUDA: AtomicBool = AtomicBool::new(false);

pub fn expect_cuda() {
    USES_CUDA.store(true, Relaxed);
}

/// The low half of a return address, and its distance from the stack pointer.
#[derive(Clone, Copy, Default)]
struct Check {
    offset: u32,
    value: u32,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The index of its first group, above [`COUNT_BITS`] that count its groups.
    groups: u32,
    stack: StackId,
}

/// Where a lookup ended.
#[derive(Clone, Copy)]
struct Miss {
    key: u64,
    checks_passed: usize,
}

pub struct Stacks {
    pub rules: Rules,
    /// The thread's own stack, the only one that is cached: others may shrink or vanish.
    own: Range<usize>,
    entries: Table<Entry>,
    sites: Table<StackId>,
    groups: Vec<[Check; GROUP]>,
    group_limit: usize,
    /// The highest stack id from before the cache last started afresh, and how many entries are for those.
    last_forgotten: StackId,
    relearned: usize,
    /// The last stack that was walked, outermost frame first. The next one usually starts the same way.
    previous: Vec<(Frame, StackId)>,
    walked: Vec<Frame>,
    checks: Vec<Check>,
}

impl Stacks {
    pub const fn new() -> Self {
        Self {
            rules: Rules::new(),
            own: 0..0,
            entries: Table::new(),
            sites: Table::new(),
            groups: Vec::new(),
            group_limit: FIRST_GROUPS,
            last_forgotten: 0,
            relearned: 0,
            previous: Vec::new(),
            walked: Vec::new(),
            checks: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn own(&self) -> &Range<usize> {
        &self.own
    }

    pub fn move_to(&mut self, own: Range<usize>) {
        if own != self.own {
            self.own = own;
            self.forget_stacks();
        }
    }

    fn forget_stacks(&mut self) {
        self.entries.clear();
        self.groups.clear();
        (self.last_forgotten, self.relearned) = (intern::last_id(), 0);
    }

    pub fn forget_code(&mut self) {
        self.rules = Rules::new();
        self.sites.clear();
        self.forget_stacks();
    }

    pub fn walk(&mut self, from: Registers) -> Walk<'_> {
        Walk::new(&mut self.rules, from, &self.own)
    }

    /// The stack that has only the frame of this return address.
    pub fn site(&mut self, pc: usize) -> StackId {
        self.sites.get(pc as u64).copied().unwrap_or_else(|| {
            let site = intern::child(0, self.rules.at(pc).frame).unwrap_or(0);
            if self.sites.len() < MOST_SITES && pc != 0 {
                self.sites.insert(pc as u64, site);
            }
            site
        })
    }

    /// The stack of a frame that is live on this thread.
    #[inline(always)]
    pub fn capture(&mut self, from: Registers) -> StackId {
        match self.look_up(from) {
            Ok(stack) => stack,
            Err(miss) => self.walk_and_remember(from.pc, from.sp, from.fp, miss),
        }
    }

    #[inline(always)]
    fn look_up(&self, from: Registers) -> Result<StackId, Miss> {
        let mut miss = Miss { key: mix(from.pc as u64, from.sp as u64), checks_passed: 0 };
        'entries: loop {
            let entry = self.entries.get(miss.key).ok_or(miss)?;
            let first = (entry.groups >> COUNT_BITS) as usize;
            let groups = self.groups.get(first..first + usize::from(entry.groups as u8)).ok_or(miss)?;
            for (index, group) in groups.iter().enumerate() {
                for (within, check) in group.iter().enumerate() {
                    // SAFETY: the entry was made at this stack pointer, for words between it and the stack's top.
                    let found = unsafe { ((from.sp + check.offset as usize) as *const u32).read_volatile() };
                    if found != check.value {
                        miss.key = mix(miss.key, u64::from(check.offset) << 32 | u64::from(found));
                        miss.checks_passed += index * GROUP + within;
                        continue 'entries;
                    }
                }
            }
            return Ok(entry.stack);
        }
    }

    #[cold]
    #[inline(never)]
    fn walk_and_remember(&mut self, pc: usize, sp: usize, fp: usize, miss: Miss) -> StackId {
        self.walked.clear();
        self.checks.clear();
        let mut cacheable = self.own.contains(&sp);
        // Only the CUDA hooks take their stacks from inside the library.
        let is_cuda_call = self.rules.at(pc).is_ours;
        let depth = if !is_cuda_call && USES_CUDA.load(Relaxed) { MOST_HOST_FRAMES_WITH_CUDA } else { MOST_FRAMES };
        for step in Walk::new(&mut self.rules, Registers { pc, sp, fp }, &self.own).take(depth) {
            if !step.code.is_ours {
                self.walked.push(step.code.frame);
            }
            if self.walked.len() + CUT_WINDOW > depth
                && (mix(step.code.frame.address, 0) >> 32).is_multiple_of(ONE_CUT_IN)
            {
                break;
            }
            if let Some(caller) = step.caller {
                cacheable &= !step.code.is_signal_return()
                    && caller.sp <= self.own.end
                    && caller.sp.wrapping_sub(sp) <= u32::MAX as usize;
                self.checks.push(Check { offset: caller.sp.wrapping_sub(sp + WORD) as u32, value: caller.pc as u32 });
            }
        }
        let stack = self.intern_walked(is_cuda_call).or_else(|| intern::child(0, *self.walked.first()?)).unwrap_or(0);
        if cacheable {
            self.remember(miss, stack);
        }
        stack
    }

    fn intern_walked(&mut self, is_cuda_call: bool) -> Option<StackId> {
        let shared =
            self.walked.iter().rev().zip(&self.previous).take_while(|(frame, (before, _))| *frame == before).count();
        self.previous.truncate(shared);
        let mut stack = self.previous.last().map_or(0, |(_, id)| *id);
        for frame in self.walked.iter().rev().skip(shared) {
            stack = intern::child_for(is_cuda_call, stack, *frame)?;
            self.previous.push((*frame, stack));
        }
        Some(stack)
    }

    fn remember(&mut self, miss: Miss, stack: StackId) {
        self.relearned += usize::from(stack <= self.last_forgotten);
        if self.groups.len().max(self.entries.len()) + MOST_FRAMES >= self.group_limit {
            if self.group_limit == MOST_GROUPS || 2 * self.relearned < self.entries.len() {
                return self.forget_stacks();
            }
            self.group_limit *= 2;
        }
        let first_group = self.groups.len();
        let remaining = self.checks.get(miss.checks_passed..).unwrap_or_default();
        // A short group repeats its last check.
        self.groups.extend(
            remaining.chunks(GROUP).map(|checks| std::array::from_fn(|index| checks[index.min(checks.len() - 1)])),
        );
        let groups = (first_group << COUNT_BITS | (self.groups.len() - first_group)) as u32;
        self.entries.insert(miss.key, Entry { groups, stack });
    }
}
