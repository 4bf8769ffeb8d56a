//! Gives a thread's stacks their ids: from memory where it can, and otherwise by a walk.
//!
//! Under Python, one native stack belongs to many whole ones. What is remembered for it is then no id but a *ticket*,
//! and the ticket and a digest of the Python frames together lead to the id. An import that keeps few native frames
//! walks only those, and gets a *short* ticket, which is good for nothing but such imports.

use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::record::Frame;

use super::intern::{self, Claim};
use super::python::{CallReader, Import, ImportAccounts, Interpreter, Runner, interleave};
use super::recent::{Gap, RecentStacks};
use super::walk::{BlockFinder, Rules, Walk};
use super::walked::{WalkedStack, interpreter_behind};
use crate::arch::Registers;
use crate::arch::wide::Wide;
use crate::env::locals;
use crate::sys::table::Table;

const MOST_SITES: usize = 1 << 16;

/// Python's parser alone has millions of stacks. Once ids run short, a new one keeps only this many frames.
const SHORT_FRAMES: usize = 16;
/// Tells a ticket from an id.
const TICKET: u32 = 1 << 31;
const SHORT_TICKET: u32 = 1 << 30;
/// Of a stack that is used up, only so many frames get Python's among them.
const MOST_INTERLEAVED: usize = 4096;
const MOST_UNDER_PYTHON: usize = 1 << 18;

pub struct Stacks {
    pub rules: Rules,
    block_at: BlockFinder,
    /// The thread's own stack, the only one that is cached: others may shrink or vanish.
    own: Range<usize>,
    recent: RecentStacks,
    sites: Table<StackId>,
    /// The last stack that was walked, outermost frame first. The next one usually starts the same way.
    previous: Vec<(Frame, StackId)>,
    walked: WalkedStack,
    python: CallReader,
    imports: ImportAccounts,
    is_importing: bool,
    last_ticket: u32,
    /// By the digest of a ticket and the Python frames.
    under_python: Table<StackId>,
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
            walked: WalkedStack::new(),
            python: CallReader::new(block_at),
            imports: ImportAccounts::new(),
            is_importing: false,
            last_ticket: 0,
            under_python: Table::new(),
        }
    }

    #[inline(always)]
    pub fn own(&self) -> &Range<usize> {
        &self.own
    }

    /// Whether the last new stack under Python was a part of an installed module's import.
    pub fn is_importing(&self) -> bool {
        self.is_importing
    }

    pub fn move_to_this_thread(&mut self) {
        let own = locals::stack();
        if own != self.own {
            (self.own, self.is_importing) = (own, false);
            self.python.change_thread();
            self.recent.forget();
        }
    }

    pub fn forget_code(&mut self) {
        self.rules = Rules::new();
        self.sites.clear();
        self.python.forget();
        self.under_python.clear();
        self.recent.forget();
    }

    pub fn walk(&mut self, from: Registers) -> Walk<'_> {
        Walk::new(&mut self.rules, from, self.block_at)
    }

    /// An interrupted stack with at most so many native frames, for a signal handler.
    pub fn interrupted_frames(&mut self, from: Registers, most: usize) -> impl Iterator<Item = Frame> {
        let mut walk = Walk::new(&mut self.rules, from, self.block_at).filter(|step| !step.code.is_ours).take(most);
        let (mut native, mut runners, mut is_complete) = (Vec::new(), Vec::new(), false);
        for step in walk.by_ref().take(MOST_INTERLEAVED) {
            native.push(step.code.frame);
            runners.extend(Runner::of(&step, native.len()));
            is_complete = step.code.is_outermost();
        }
        // SAFETY: it has frames on this thread's stack, or is never unloaded.
        let calls = interpreter_behind(&runners, is_complete).and_then(|it| unsafe { self.python.read(it, true) }.ok());
        let mut inner = Vec::new();
        interleave(&mut inner, &native, &runners, calls.unwrap_or_default());
        inner.into_iter().chain(walk.map(|step| step.code.frame))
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
        match self.recent.guess(wide, from) {
            Some(stack) if stack & TICKET == 0 => stack,
            Some(ticket) => self.redeem(ticket, from.pc, from.sp, from.fp),
            None => self.find(from.pc, from.sp, from.fp),
        }
    }

    /// Takes the registers one by one, so that the fast path need not lay them out in memory.
    #[cold]
    #[inline(never)]
    fn find(&mut self, pc: usize, sp: usize, fp: usize) -> StackId {
        let from = Registers { pc, sp, fp };
        let gap = match self.recent.search(from) {
            Ok(stack) if stack & TICKET == 0 => return stack,
            Ok(ticket) => return self.redeem(ticket, pc, sp, fp),
            Err(gap) => gap,
        };
        let ticket = self.new_ticket() | SHORT_TICKET;
        let Some(stack) = self.walk_briefly(ticket, from) else { return self.learn(from, gap) };
        self.remember(from, gap, stack, ticket);
        stack
    }

    fn new_ticket(&mut self) -> u32 {
        self.last_ticket = (self.last_ticket + 1) % SHORT_TICKET;
        self.last_ticket | TICKET
    }

    /// Walks a new stack to its end.
    fn learn(&mut self, from: Registers, gap: Gap) -> StackId {
        let (stack, remembered) = if let Some(interpreter) = self.walk_fully(from) {
            let ticket = self.new_ticket();
            (self.add_python(interpreter, ticket, from.pc), ticket)
        } else {
            let walked = self.walked.frames.len();
            let stack = self.intern_walked(from.pc);
            self.walked.forget_places(walked - self.walked.frames.len());
            (stack, stack)
        };
        self.remember(from, gap, stack, remembered);
        stack
    }

    fn remember(&mut self, from: Registers, gap: Gap, stack: StackId, remembered: u32) {
        if let Some(places) = self.walked.places() {
            self.recent.count_walk(stack);
            // SAFETY: the places are on the thread's own stack, and `move_to_this_thread` forgets them with it.
            unsafe { self.recent.remember(from, gap, places, remembered) };
        }
    }

    /// The id of the stack whose native frames have this ticket.
    #[inline(never)]
    fn redeem(&mut self, ticket: u32, pc: usize, sp: usize, fp: usize) -> StackId {
        match self.python.shortcut.as_mut().and_then(|shortcut| shortcut.get(ticket)) {
            Some(stack) => stack,
            None => self.redeem_by_digest(ticket, pc, sp, fp),
        }
    }

    #[inline(never)]
    fn redeem_by_digest(&mut self, ticket: u32, pc: usize, sp: usize, fp: usize) -> StackId {
        let Some(interpreter) = Interpreter::running() else { return 0 };
        // SAFETY: a stack gets a ticket only if it keeps the interpreter loaded.
        let digest = unsafe { self.python.digest(interpreter, ticket) };
        let Some(&stack) = self.under_python.get(digest) else { return self.walk_with_python(ticket, pc, sp, fp) };
        if let Some(shortcut) = &mut self.python.shortcut {
            shortcut.insert(ticket, stack);
        }
        stack
    }

    #[cold]
    #[inline(never)]
    fn walk_with_python(&mut self, ticket: u32, pc: usize, sp: usize, fp: usize) -> StackId {
        let from = Registers { pc, sp, fp };
        if ticket & SHORT_TICKET != 0 {
            return self.walk_briefly(ticket, from).unwrap_or_else(|| self.find_whole(from));
        }
        match self.walk_fully(from) {
            Some(interpreter) => self.add_python(interpreter, ticket, pc),
            None => self.intern_walked(pc),
        }
    }

    /// For a stack that only starts like a short one.
    fn find_whole(&mut self, from: Registers) -> StackId {
        match self.recent.search_among(from, |remembered| remembered & SHORT_TICKET == 0) {
            Ok(stack) if stack & TICKET == 0 => stack,
            Ok(ticket) => self.redeem(ticket, from.pc, from.sp, from.fp),
            Err(gap) => self.learn(from, gap),
        }
    }

    /// Returns the interpreter that may have frames in this stack. It stays loaded while the stack is live.
    #[inline(never)]
    fn walk_fully(&mut self, from: Registers) -> Option<&'static Interpreter> {
        let walk = Walk::new(&mut self.rules, from, self.block_at);
        let is_complete = self.walked.fill(walk, from.sp, &self.own, |_| false);
        interpreter_behind(&self.walked.runners, is_complete)
    }

    /// The stack's id if it is of an import that keeps few native frames. An import's stacks are the deepest.
    #[inline(never)]
    fn walk_briefly(&mut self, ticket: u32, from: Registers) -> Option<StackId> {
        let interpreter = Interpreter::running().filter(|_| Import::are_limited())?;
        let (python, mut is_readable, mut has_met_python) = (&mut self.python, None, false);
        let is_enough = |walked: &WalkedStack| {
            let Some(runner) = walked.runners.last() else { return false };
            // SAFETY: the interpreter has a frame on this thread's stack.
            if !*is_readable.get_or_insert_with(|| unsafe { python.read(interpreter, false) }.is_ok()) {
                return true;
            }
            has_met_python |= runner.count_among(python.last_read()) > 0;
            has_met_python && walked.frames.len() >= Import::SHORT_FRAMES
        };
        self.walked.fill(Walk::new(&mut self.rules, from, self.block_at), from.sp, &self.own, is_enough);
        if !has_met_python {
            return None;
        }
        self.walked.interleave(self.python.last_read());
        let import = Import::of(&self.walked.frames, interpreter)?;
        let is_short = self.imports.native_frames(import) <= Import::SHORT_FRAMES;
        is_short.then(|| self.intern_with_python(interpreter, Some(import), ticket, from.pc))
    }

    /// Completes the stack that has just been walked, in which that walk has found `interpreter`, and gives it an id.
    #[inline(never)]
    fn add_python(&mut self, interpreter: &Interpreter, ticket: u32, pc: usize) -> StackId {
        // SAFETY: the stack is live, and keeps the interpreter loaded.
        let Ok(calls) = (unsafe { self.python.read(interpreter, false) }) else { return self.intern_walked(pc) };
        self.walked.interleave(calls);
        self.intern_with_python(interpreter, Import::of(&self.walked.frames, interpreter), ticket, pc)
    }

    /// Gives an id to the walked stack, which has the frames of `interpreter` among its own.
    fn intern_with_python(
        &mut self,
        interpreter: &Interpreter,
        import: Option<Import>,
        ticket: u32,
        pc: usize,
    ) -> StackId {
        self.is_importing = import.is_some();
        let import = import.filter(|_| Import::are_limited());
        if let Some(import) = import {
            self.walked.keep_innermost(self.imports.native_frames(import));
            self.imports.thin_python_frames(import, &mut self.walked.frames);
        }
        let stack = self.intern_walked(pc);
        if let Some(import) = import {
            self.imports.charge(import);
        }
        if self.under_python.len() >= MOST_UNDER_PYTHON {
            self.under_python.clear();
        }
        // SAFETY: the stack is live, and keeps the interpreter loaded.
        self.under_python.insert(unsafe { self.python.digest(interpreter, ticket) }, stack);
        stack
    }

    /// Gives the walked stack an id. It is cut if ids have run short.
    fn intern_walked(&mut self, pc: usize) -> StackId {
        // Only the CUDA hooks take their stacks from inside the library.
        let whole = if self.rules.at(pc).is_ours { Claim::CudaCall } else { Claim::WholeStack };
        if let Some(stack) = self.intern_as(whole) {
            return stack;
        }
        self.walked.keep_innermost(SHORT_FRAMES);
        self.intern_as(Claim::ShortStack).unwrap_or_else(|| {
            self.walked.frames.truncate(1);
            self.intern_as(Claim::Site).unwrap_or(0)
        })
    }

    fn intern_as(&mut self, claim: Claim) -> Option<StackId> {
        let outermost_first = self.walked.frames.iter().rev();
        let shared =
            outermost_first.clone().zip(&self.previous).take_while(|(frame, (before, _))| *frame == before).count();
        self.previous.truncate(shared);
        let mut stack = self.previous.last().map_or(0, |(_, id)| *id);
        for frame in outermost_first.skip(shared) {
            stack = intern::child(claim, stack, *frame)?;
            self.previous.push((*frame, stack));
        }
        Some(stack)
    }
}
