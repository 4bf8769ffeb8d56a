//! Walks a stack frame by frame. It only reads, checks each read, and stops at code that it has no rule for.

use std::ops::Range;

use cutrace_format::record::Frame;

use super::cfi::{self, Base, Rule, SavedFp};
use super::eh_frame;
use super::python::{Interpreter, Role};
use crate::arch::{self, CALL_BYTES, PAGE, Registers, WORD, frame_pointers, signal_frame};
use crate::env::locals;
use crate::loader::modules::{self, Module};
use crate::sys::memory::{is_readable, page_start};
use crate::sys::table::Table;

/// Generated code can bring new addresses for ever.
const MOST_RULES: usize = 1 << 18;
/// A function loads the stack protector's canary within this many bytes of its start.
const PROLOGUE_BYTES: usize = 160;
/// Assumed where there is no unwind table to say.
const LONGEST_FUNCTION: usize = 32 << 10;
/// A function that aligns its stack to 16 bytes copies its return address down by at most this many words.
const REALIGNED_WORDS: usize = 5;

/// What is known about a return address.
#[derive(Clone, Copy, Default)]
pub struct Code {
    pub frame: Frame,
    rule: Rule,
    pub is_ours: bool,
    /// A real return address does. Where one does not, the walk has strayed off the stack's frames.
    pub follows_call: bool,
    pub has_protector: bool,
    pub role: Role,
}

/// The rule for an address in a module's code.
fn rule_in(module: &Module, address: usize) -> Option<Rule> {
    let program = eh_frame::find(module.image.unwind_index()?, address, |start| module.image.bytes_from(start))?;
    cfi::rule_at(&program, address)
}

fn base_without_table(module: &Module, pc: usize) -> Base {
    match module.image.segment_at(pc, libc::PF_X).and_then(|_| module.image.bytes_from(pc)) {
        Some(code) if signal_frame::is_return(code) => Base::SignalContext,
        Some(_) if frame_pointers::ARE_USUAL => Base::Guessed,
        _ => Base::Unknown,
    }
}

/// What the code at `address` is to Python. Its unwind program starts at `start`, and gives it `rule`.
#[inline(never)]
fn role_of(module: &'static Module, address: usize, start: Option<usize>, rule: Rule) -> Role {
    let Some(interpreter) = Interpreter::within(module) else { return Role::Outside };
    let Some(evaluator) = interpreter.unmarked_evaluator() else { return Role::Inside };
    // A compiler moves a function's rare paths elsewhere. Such a piece starts with the function's frame in place.
    let is_piece = || {
        rule_in(module, evaluator.start.midpoint(evaluator.end)) == Some(rule)
            && start.and_then(|start| rule_in(module, start)) == Some(rule)
    };
    if evaluator.contains(&address) || is_piece() { Role::Evaluator } else { Role::Inside }
}

impl Code {
    fn of(pc: usize) -> Self {
        let address = pc.wrapping_sub(1);
        let Some(module) = modules::of_code(address) else {
            return Self { frame: Frame { module: 0, address: pc as u64 }, ..Self::default() };
        };
        let image = &module.image;
        let program =
            image.unwind_index().and_then(|index| eh_frame::find(index, address, |start| image.bytes_from(start)));
        let prologue = |start: usize| image.bytes_from(start)?.get(..PROLOGUE_BYTES.min(pc - start));
        let rule = match &program {
            Some(program) => cfi::rule_at(program, address).unwrap_or_default(),
            None => Rule { base: base_without_table(module, pc), ..Rule::default() },
        };
        Self {
            frame: module.frame(pc),
            rule,
            is_ours: module.is_ours,
            role: role_of(module, address, program.as_ref().map(|program| program.function_start), rule),
            follows_call: rule.base == Base::SignalContext || follows_call(module, pc),
            has_protector: program.and_then(|program| prologue(program.function_start)).is_some_and(arch::loads_canary),
        }
    }

    /// Whether this is a thread's first frame.
    pub fn is_outermost(&self) -> bool {
        self.rule.base == Base::Outermost
    }

    pub fn is_signal_return(&self) -> bool {
        self.rule.base == Base::SignalContext
    }

    /// The bytes at the top of the frame that hold the return address and saved registers.
    pub fn saved_bytes(&self) -> usize {
        WORD * usize::from(self.rule.saved_words)
    }
}

pub fn follows_call(module: &Module, pc: usize) -> bool {
    let start = pc.wrapping_sub(CALL_BYTES);
    let code = module.image.segment_at(start, libc::PF_X).and_then(|_| module.image.bytes_from(start));
    code.and_then(<[u8]>::first_chunk).is_some_and(arch::ends_in_call)
}

/// A thread's own cache of [`Code`].
pub struct Rules(Table<Code>);

impl Rules {
    pub const fn new() -> Self {
        Self(Table::new())
    }

    #[inline(always)]
    pub fn at(&mut self, pc: usize) -> Code {
        self.0.get(pc as u64).copied().unwrap_or_else(|| self.learn(pc))
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, pc: usize) -> Code {
        if self.0.len() >= MOST_RULES {
            self.0.clear();
        }
        let code = Code::of(pc);
        if pc != 0 {
            self.0.insert(pc as u64, code);
        }
        code
    }
}

/// One frame.
#[derive(Clone, Copy)]
pub struct Step {
    pub registers: Registers,
    pub code: Code,
    /// The calling frame, whose stack pointer is this frame's end.
    pub caller: Option<Registers>,
}

impl Step {
    /// Where the frame's locals end and its saved registers begin, given where it ends.
    pub fn saved_from(&self, cfa: usize) -> usize {
        match self.code.rule {
            // A function that realigns its stack saves its registers anew, with the CFA among them.
            Rule { base: Base::StoredAtFp, offset, .. } => self.registers.fp.wrapping_add_signed(offset as isize),
            Rule { base: Base::Guessed, .. } => self.registers.fp,
            _ => cfa - self.code.saved_bytes(),
        }
    }

    /// Whether the frame ends where it seems to. A guess does if its caller has called a function that sets a frame
    /// pointer, and that this may be. Otherwise the register may point at the remains of an earlier call.
    pub fn is_certain(&self) -> bool {
        let is_confirmed = || {
            let (pc, return_address) = (self.registers.pc, self.caller?.pc);
            let image = &modules::of_code(pc)?.image;
            let call = image.bytes_from(return_address.wrapping_sub(CALL_BYTES))?.first_chunk()?;
            let function = return_address.wrapping_add_signed(frame_pointers::distance_of_call(call)?);
            Some(pc.wrapping_sub(function) < LONGEST_FUNCTION && frame_pointers::is_set_by(image.bytes_from(function)?))
        };
        self.code.rule.base != Base::Guessed || is_confirmed() == Some(true)
    }
}

/// Gives the live block that holds an address. Coroutines have their stacks in those.
pub type BlockFinder = fn(usize) -> Option<Range<usize>>;

pub struct Walk<'a> {
    rules: &'a mut Rules,
    next: Option<Registers>,
    readable: Range<usize>,
}

impl<'a> Walk<'a> {
    /// A walk that starts or continues off the live part of the thread's own stack asks before it reads.
    pub fn new(rules: &'a mut Rules, from: Registers, block_at: BlockFinder) -> Self {
        let readable = if locals::is_in_live_frame(from.sp) {
            from.sp..locals::stack().end
        } else {
            block_at(from.sp).unwrap_or(0..0)
        };
        Self { rules, next: Some(from), readable }
    }

    #[inline]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        if !address.is_multiple_of(WORD) {
            return None;
        }
        if address < self.readable.start || address >= self.readable.end & !(WORD - 1) {
            self.readable = is_readable(address).then(|| page_start(address)..page_start(address) + PAGE)?;
        }
        // SAFETY: aligned, and in a stack that is in use or a page that the kernel has just read.
        Some(unsafe { (address as *const usize).read_volatile() })
    }

    #[inline(always)]
    fn caller_of(&mut self, frame: Registers, rule: Rule) -> Option<Registers> {
        let offset = rule.offset as isize;
        let sp = match rule.base {
            Base::Sp if WORD == 4 && offset == 4 => self.end_of_leaf(frame.sp),
            // The table of the `strchr` that i386's libc uses itself counts its pushes the wrong way.
            Base::Sp if WORD == 4 && offset < 0 => frame.sp.wrapping_add_signed(8 - offset),
            Base::Sp => frame.sp.wrapping_add_signed(offset),
            Base::Fp => frame.fp.wrapping_add_signed(offset),
            Base::StoredAtFp => self.read(frame.fp.wrapping_add_signed(offset))?,
            Base::SignalContext => return signal_frame::interrupted(frame, |address| self.read(address)),
            Base::Guessed if frame_pointers::ARE_USUAL => return self.guess_caller(frame),
            Base::Guessed | Base::Unknown | Base::Outermost => return None,
        };
        if sp <= frame.sp {
            return None;
        }
        let fp = match rule.saved_fp {
            SavedFp::InPlace => frame.fp,
            SavedFp::WordsBelowCfa(words) => self.read(sp.wrapping_sub(WORD * usize::from(words)))?,
            SavedFp::AtFp => self.read(frame.fp)?,
        };
        Some(Registers { pc: self.read(sp.wrapping_sub(WORD)).filter(|pc| *pc != 0)?, sp, fp })
    }

    /// The `memcpy` that i386's libc uses itself pushes a word that its table does not tell of.
    #[cold]
    fn end_of_leaf(&mut self, sp: usize) -> usize {
        let mut is_return_address = |place| self.read(place).is_some_and(|pc| self.rules.at(pc).follows_call);
        if !is_return_address(sp) && is_return_address(sp + WORD) { sp + 2 * WORD } else { sp + WORD }
    }

    #[cold]
    fn guess_caller(&mut self, frame: Registers) -> Option<Registers> {
        let place = Some(frame.fp).filter(|fp| *fp >= frame.sp)?.checked_add(WORD)?;
        let (fp, pc) = (self.read(frame.fp)?, self.read(place)?);
        if !modules::of_code(pc).is_some_and(|_| self.rules.at(pc).follows_call) {
            return None;
        }
        let mut above = (1..=REALIGNED_WORDS).map(|words| place.wrapping_add(WORD * words));
        // In a recursion, the next frame has the same return address.
        let original = above.find(|above| *above != fp.wrapping_add(WORD) && self.read(*above) == Some(pc));
        Some(Registers { pc, sp: original.unwrap_or(place) + WORD, fp })
    }

    /// The program's frames, innermost first.
    pub fn frames(self) -> impl Iterator<Item = Frame> {
        self.filter(|step| !step.code.is_ours).map(|step| step.code.frame)
    }
}

impl Iterator for Walk<'_> {
    type Item = Step;

    #[inline(always)]
    fn next(&mut self) -> Option<Step> {
        let registers = self.next?;
        let code = self.rules.at(registers.pc);
        self.next = self.caller_of(registers, code.rule);
        Some(Step { registers, code, caller: self.next })
    }
}
