//! What the kernel tells a handler about a fatal signal.

use std::mem::offset_of;
use std::ops::Deref;

use cutrace_format::finding::Access;
use cutrace_format::record::Frame;
use libc::{siginfo_t, ucontext_t};

use super::dispositions;
use crate::arch::instruction::{FLAGS_OFFSET, LONGEST_INSTRUCTION, SINGLE_STEP};
use crate::arch::{Registers, WORD, forgiving, signal_frame};
use crate::loader::dynamic::Version;
use crate::loader::{modules, symbols};
use crate::sys::memory::read_available;
use crate::thread::context::Context;
use crate::thread::masks::Mask;
use crate::unwind::walked::MOST_FRAMES;

/// `abort` is at most this many frames above the signal that it raises.
const ABORT_DEPTH: usize = 6;

pub struct Fault<'a> {
    pub info: &'a siginfo_t,
    pub context: &'a ucontext_t,
}

/// A fault whose handler we are in, and can return from.
pub struct Delivery<'a> {
    fault: Fault<'a>,
    /// What the kernel puts back then.
    saved: *mut ucontext_t,
}

impl Delivery<'_> {
    /// # Safety
    /// Each pointer is null or belongs to a signal frame that is still on its stack.
    pub unsafe fn new(info: *const siginfo_t, context: *mut ucontext_t) -> Option<Self> {
        // SAFETY: the kernel has filled in the frame, and it outlives this value.
        let fault = unsafe { Fault { info: info.as_ref()?, context: context.as_ref()? } };
        Some(Self { fault, saved: context })
    }

    pub fn block_on_return(&self, signals: Mask) {
        self.change_saved_mask(|mask| mask | signals);
    }

    pub fn unblock_on_return(&self, signals: Mask) {
        self.change_saved_mask(|mask| mask & !signals);
    }

    fn saved_mask(&self) -> *mut Mask {
        self.saved.wrapping_byte_add(offset_of!(ucontext_t, uc_sigmask)).cast()
    }

    pub fn mask_on_return(&self) -> Mask {
        // SAFETY: the set's first word is in the kernel's frame.
        unsafe { self.saved_mask().read_volatile() }
    }

    fn change_saved_mask(&self, change: impl FnOnce(Mask) -> Mask) {
        // SAFETY: the set's first word is in the kernel's frame. Volatile, because only the kernel acts on it.
        unsafe { self.saved_mask().write_volatile(change(self.mask_on_return())) };
    }

    fn saved_flags(&self) -> *mut usize {
        self.saved.wrapping_byte_add(FLAGS_OFFSET).cast()
    }

    /// Whether the processor will trap after the interrupted instruction.
    pub fn steps_on_return(&self) -> bool {
        // SAFETY: the flags are in the kernel's frame.
        unsafe { self.saved_flags().read_volatile() & SINGLE_STEP != 0 }
    }

    pub fn step_on_return(&self, steps: bool) {
        let (flags, flag) = (self.saved_flags(), if steps { SINGLE_STEP } else { 0 });
        // SAFETY: the flags are in the kernel's frame. Volatile, because only the kernel acts on them.
        unsafe { flags.write_volatile(flags.read_volatile() & !SINGLE_STEP | flag) };
    }

    /// Lets the thread go on if the fault is that of one of the library's loads that may fail.
    pub fn forgive_load(&self) -> bool {
        let instruction = self.registers().pc.wrapping_sub(1);
        let code = || modules::at(instruction).filter(|module| module.is_ours)?.image.bytes_from(instruction);
        let is_forgiven = self.recurs() && code().is_some_and(forgiving::is_load);
        if is_forgiven {
            // SAFETY: that is the interrupted instruction, and this is its handler.
            unsafe { forgiving::complete(self.saved) };
        }
        is_forgiven
    }
}

impl<'a> Deref for Delivery<'a> {
    type Target = Fault<'a>;

    fn deref(&self) -> &Fault<'a> {
        &self.fault
    }
}

impl Fault<'_> {
    pub fn signal(&self) -> i32 {
        self.info.si_signo
    }

    pub fn registers(&self) -> Registers {
        signal_frame::registers(self.context)
    }

    pub fn instruction_address(&self) -> usize {
        self.registers().pc.wrapping_sub(1)
    }

    /// The interrupted instruction, and perhaps some of the next.
    pub fn instruction(&self) -> Vec<u8> {
        read_available(self.instruction_address(), LONGEST_INSTRUCTION)
    }

    /// Whether the instruction will fault again when the handler returns.
    pub fn recurs(&self) -> bool {
        !self.was_sent() && dispositions::FAULTS.contains(&self.signal())
    }

    /// Whether it came from `kill`, `raise` or their like, and not from an instruction.
    pub fn was_sent(&self) -> bool {
        self.info.si_code <= 0
    }

    /// The address that could not be touched. The processor does not tell it for a non-canonical one.
    pub fn address(&self) -> Option<usize> {
        let has_address = self.recurs()
            && self.info.si_code != libc::SI_KERNEL
            && [libc::SIGSEGV, libc::SIGBUS].contains(&self.signal());
        // SAFETY: the field is set for these signals.
        has_address.then(|| unsafe { self.info.si_addr() } as usize)
    }

    pub fn access(&self) -> Access {
        let is_write = signal_frame::is_write(self.context, self.address().unwrap_or(0), read_available);
        if is_write { Access::Write } else { Access::Read }
    }

    pub fn is_from_abort(&self) -> bool {
        let abort = || {
            let libc = symbols::libc()?;
            let symbol = libc.find(c"abort", Version::Current)?;
            Some(libc.bias() + symbol.st_value as usize..libc.bias() + (symbol.st_value + symbol.st_size) as usize)
        };
        let is_on_stack = |abort: std::ops::Range<usize>| {
            let mut context = super::enter()?;
            Some(
                context
                    .stacks
                    .walk(self.registers())
                    .take(ABORT_DEPTH)
                    .any(|step| abort.contains(&(step.registers.pc - 1))),
            )
        };
        self.signal() == libc::SIGABRT && abort().and_then(is_on_stack) == Some(true)
    }

    /// The interrupted stack. After a call to a bad address, the caller is on top of it.
    pub fn frames(&self, context: &mut Context) -> Vec<Frame> {
        let registers = self.registers();
        if context.stacks.walk(registers).frames().take(2).count() == 1
            && self.address() == Some(registers.pc.wrapping_sub(1))
            && let Some(pc) = context.stacks.walk(registers).read(registers.sp)
        {
            let mut frames: Vec<_> = context.stacks.walk(registers).frames().collect();
            let caller = Registers { pc, sp: registers.sp + WORD, ..registers };
            frames.extend(context.stacks.interrupted_frames(caller, MOST_FRAMES));
            return frames;
        }
        context.stacks.interrupted_frames(registers, MOST_FRAMES).collect()
    }
}
