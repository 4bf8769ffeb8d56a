//! Gives a thread's stacks their ids: from memory where it can, and otherwise by a walk.
//!
//! Under Python, one native stack belongs to many whole ones. What is remembered for it is then no id but a *ticket*,
//! and the ticket and a digest of the Python frames together lead to the id.

use std::ops::Range;

use cutrace_format::StackId;
use cutrace_format::extension::is_interpreted;
use cutrace_format::record::Frame;

use super::intern::{self, Claim};
use super::python::{CallReader, Import, ImportAccounts, Interpreter, Runner, interleave};
use super::recent::RecentStacks;
use super::walk::{BlockFinder, Rules, Walk};
use crate::arch::wide::Wide;
use crate::arch::{Registers, WORD};
use crate::env::locals;
use crate::sys::table::{Table, mix};

/// Deeper stacks keep their innermost native frames.
pub const MOST_FRAMES: usize = 128;
const MOST_SITES: usize = 1 << 16;

/// Python's parser alone has millions of stacks. Once ids run short, a new one keeps only this many frames.
const SHORT_FRAMES: usize = 16;
/// A deep stack is cut within this many frames of the limit, at a return address that its hash picks. Stacks
/// that differ only in their innermost frames then start alike, and share their nodes.
const CUT_WINDOW: usize = 24;
const ONE_CUT_IN: u64 = 8;
/// Tells a ticket from an id.
const TICKET: u32 = 1 << 31;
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
    walked: Vec<Frame>,
    places: Vec<u32>,
    runners: Vec<Runner>,
    /// The walked frames, while Python's are put among them.
    native: Vec<Frame>,
    python: CallReader,
    imports: ImportAccounts,
    last_ticket: u32,
    /// By the digest of a ticket and the Python frames.
    under_python: Table<StackId>,
}

/// What a walk has found out, beside its frames.
struct Walked {
    /// `places` holds where all the return addresses lay.
    is_cacheable: bool,
    /// The interpreter that may have frames in this stack. It stays loaded while the stack is live.
    interpreter: Option<&'static Interpreter>,
}

/// Where a walk ends early, as it does at generated code, Python may have called it. Nothing then shows that the
/// interpreter is still loaded, unless it always is.
fn interpreter_behind(runners: &[Runner], is_complete: bool) -> Option<&'static Interpreter> {
    Interpreter::running().filter(|interpreter| !runners.is_empty() || !is_complete && interpreter.is_permanent)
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
            runners: Vec::new(),
            native: Vec::new(),
            python: CallReader::new(block_at),
            imports: ImportAccounts::new(),
            last_ticket: 0,
            under_python: Table::new(),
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
        let Walked { is_cacheable, interpreter } = self.walk_natively(from);
        let (stack, remembered) = if let Some(interpreter) = interpreter {
            self.last_ticket = self.last_ticket.wrapping_add(1) | TICKET;
            (self.add_python(interpreter, self.last_ticket, pc), self.last_ticket)
        } else {
            let walked = self.walked.len();
            let stack = self.intern_walked(pc);
            self.places.truncate(self.places.len().saturating_sub(walked - self.walked.len()));
            (stack, stack)
        };
        if is_cacheable {
            self.recent.count_walk(stack);
            // SAFETY: the places are on the thread's own stack, and `move_to_this_thread` forgets them with it.
            unsafe { self.recent.remember(from, gap, &self.places, remembered) };
        }
        stack
    }

    /// The id of the stack whose native frames have this ticket.
    #[inline(never)]
    fn redeem(&mut self, ticket: u32, pc: usize, sp: usize, fp: usize) -> StackId {
        match self.python.shortcut.as_ref().and_then(|shortcut| shortcut.get(ticket)) {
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
        match self.walk_natively(Registers { pc, sp, fp }).interpreter {
            Some(interpreter) => self.add_python(interpreter, ticket, pc),
            None => self.intern_walked(pc),
        }
    }

    /// Completes the stack that has just been walked, in which that walk has found `interpreter`, and gives it an id.
    #[inline(never)]
    fn add_python(&mut self, interpreter: &Interpreter, ticket: u32, pc: usize) -> StackId {
        // SAFETY: the stack is live, and keeps the interpreter loaded.
        let Ok(calls) = (unsafe { self.python.read(interpreter, false) }) else { return self.intern_walked(pc) };
        std::mem::swap(&mut self.walked, &mut self.native);
        self.walked.clear();
        interleave(&mut self.walked, &self.native, &self.runners, calls);
        let import = Import::of(&self.walked, interpreter);
        if let Some(import) = import {
            self.keep_innermost(self.imports.native_frames(import));
        }
        let stack = self.intern_walked(pc);
        if let Some(import) = import {
            self.imports.charge(import);
        }
        if self.under_python.len() >= MOST_UNDER_PYTHON {
            self.under_python.clear();
        }
        // SAFETY: as above.
        self.under_python.insert(unsafe { self.python.digest(interpreter, ticket) }, stack);
        stack
    }

    /// Fills `walked`, `places` and `runners`.
    #[inline(never)]
    fn walk_natively(&mut self, from: Registers) -> Walked {
        let sp = from.sp;
        self.walked.clear();
        self.places.clear();
        self.runners.clear();
        let (mut is_cacheable, mut is_complete) = (self.own.contains(&sp) && sp.is_multiple_of(WORD), false);
        for step in Walk::new(&mut self.rules, from, self.block_at).take(MOST_FRAMES) {
            if !step.code.is_ours {
                self.walked.push(step.code.frame);
            }
            if let Some(runner) = Runner::of(&step, self.walked.len()) {
                self.runners.push(runner);
            }
            if self.walked.len() + CUT_WINDOW > MOST_FRAMES
                && (mix(step.code.frame.address, 0) >> 32).is_multiple_of(ONE_CUT_IN)
            {
                break;
            }
            if let Some(caller) = step.caller {
                is_cacheable &= !step.code.is_signal_return()
                    && caller.sp <= self.own.end
                    && caller.sp.wrapping_sub(sp) <= u32::MAX as usize;
                self.places.push((caller.sp.wrapping_sub(sp + WORD) / WORD) as u32);
            } else {
                is_complete = step.code.is_outermost();
            }
        }
        Walked { is_cacheable, interpreter: interpreter_behind(&self.runners, is_complete) }
    }

    /// Gives the walked stack an id. It is cut if ids have run short.
    fn intern_walked(&mut self, pc: usize) -> StackId {
        // Only the CUDA hooks take their stacks from inside the library.
        let whole = if self.rules.at(pc).is_ours { Claim::CudaCall } else { Claim::WholeStack };
        if let Some(stack) = self.intern_as(whole) {
            return stack;
        }
        self.keep_innermost(SHORT_FRAMES);
        self.intern_as(Claim::ShortStack).unwrap_or_else(|| {
            self.walked.truncate(1);
            self.intern_as(Claim::Site).unwrap_or(0)
        })
    }

    /// Keeps so many native frames, and all of Python's.
    fn keep_innermost(&mut self, frames: usize) {
        let mut native = 0;
        self.walked.retain(|frame| {
            native += usize::from(!is_interpreted(*frame));
            native <= frames || is_interpreted(*frame)
        });
    }

    fn intern_as(&mut self, claim: Claim) -> Option<StackId> {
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
