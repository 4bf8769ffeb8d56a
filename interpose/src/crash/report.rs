//! Turns the first fatal signal into a finding.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::finding::{Access, Detail, Detection, Finding, Kind, Outcome, Position, Signal};
use cutrace_format::record::{Frame, Record};
use libc::{siginfo_t, ucontext_t};

use super::{dispositions, recursion};
use crate::arch::{Registers, WORD, signal_frame};
use crate::check::{findings, stores};
use crate::heap::sweep;
use crate::heap::zones::PATTERN_WORD;
use crate::loader::dynamic::Version;
use crate::loader::symbols;
use crate::process::context::Context;
use crate::process::{fork, locals};
use crate::sys::memory::read_available;
use crate::sys::spare_stack;
use crate::trace::records;
use crate::unwind::cache::MOST_FRAMES;

const LONGEST_ABORT_MESSAGE: usize = 1024;
/// `abort` is at most this many frames above the signal that it raises.
const ABORT_DEPTH: usize = 6;
/// No handler is deeper than this when it ends the process.
const HANDLER_DEPTH: usize = 4096;

static REPORTED: AtomicBool = AtomicBool::new(false);

/// In a forked child, whose crash would be its own.
pub fn forget() {
    REPORTED.store(false, Relaxed);
    locals::get().handled_faults.take();
}

pub struct Fault<'a> {
    pub info: &'a siginfo_t,
    pub context: &'a ucontext_t,
}

impl Fault<'_> {
    /// # Safety
    /// Each pointer is null or belongs to a signal frame that is still on its stack.
    pub unsafe fn new(info: *const siginfo_t, context: *const ucontext_t) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Some(Self { info: info.as_ref()?, context: context.as_ref()? }) }
    }

    pub fn signal(&self) -> i32 {
        self.info.si_signo
    }

    pub fn registers(&self) -> Registers {
        signal_frame::registers(self.context)
    }

    /// Whether the instruction will fault again when the handler returns.
    pub fn recurs(&self) -> bool {
        self.info.si_code > 0 && [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL].contains(&self.signal())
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
        if signal_frame::is_write(self.context) { Access::Write } else { Access::Read }
    }

    pub fn is_from_abort(&self) -> bool {
        let abort = || {
            let libc = symbols::libc()?;
            let symbol = libc.find(c"abort", Version::Current)?;
            Some(libc.bias() + symbol.st_value as usize..libc.bias() + (symbol.st_value + symbol.st_size) as usize)
        };
        let is_on_stack = |abort: std::ops::Range<usize>| {
            let mut context = Context::enter(Registers::here())?;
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
        let mut frames: Vec<_> = context.stacks.walk(registers).frames().take(MOST_FRAMES).collect();
        if frames.len() == 1
            && self.address() == Some(registers.pc.wrapping_sub(1))
            && let Some(pc) = context.stacks.walk(registers).read(registers.sp)
        {
            frames.extend(
                context.stacks.walk(Registers { pc, sp: registers.sp + WORD, ..registers }).frames().take(MOST_FRAMES),
            );
        }
        frames
    }
}

/// What glibc printed before it aborted: a failed assertion, the stack protector, its own malloc.
fn abort_message() -> Option<Vec<u8>> {
    let pointer = read_available(symbols::in_libc(c"__abort_msg")?, WORD);
    // The text follows a 32-bit size.
    let text = read_available(usize::from_ne_bytes(pointer.try_into().ok()?) + 4, LONGEST_ABORT_MESSAGE);
    text.split(|byte| *byte == 0).next().map(|text| text.trim_ascii().to_vec()).filter(|text| !text.is_empty())
}

fn record(context: &mut Context, fault: &Fault, masked: bool) {
    let is_poison = |value: usize| (value as u64).abs_diff(PATTERN_WORD) < 1 << 16;
    let signal = Signal {
        number: fault.signal(),
        code: fault.info.si_code,
        address: fault.address().map(|address| address as u64),
        masked,
        poison_in_registers: fault.info.si_code == libc::SI_KERNEL
            && signal_frame::general_registers(fault.context).any(is_poison),
    };
    let mut finding = Finding {
        kind: Kind::Crash,
        detection: Detection::Signal,
        outcome: Outcome::Fatal,
        details: vec![Detail::Signal(signal)],
        ..Finding::default()
    };
    let is_data_fault = fault.address().is_some_and(|address| address != fault.registers().pc.wrapping_sub(1));
    finding.access = is_data_fault.then(|| fault.access());
    // What the handler called is not among the calls that led to the fault.
    let mut handled = locals::get().handled_faults.get().into_iter();
    if let Some(handled) = handled.find(|handled| handled.context == std::ptr::from_ref(fault.context) as usize) {
        finding.position = Position { event: handled.events, ..context.events.position() };
    }
    if recursion::is_exhaustion(fault) {
        let (stack, recursion) = recursion::fold(context, fault.registers());
        (finding.kind, finding.stack) = (Kind::StackExhaustion, stack);
        finding.details.push(Detail::Recursion(recursion));
    } else {
        finding.stack = fault.frames(context);
        finding
            .details
            .extend((fault.signal() == libc::SIGABRT).then(abort_message).flatten().map(Detail::AbortMessage));
    }
    findings::report(context, finding, 1);
}

/// The outermost fault whose handler the calling thread is still inside.
fn masked_fault(context: &mut Context) -> Option<Fault<'static>> {
    let (handled, caller) = (locals::get().handled_faults.get(), context.caller);
    let signal_frames = context.stacks.walk(caller).take(HANDLER_DEPTH).filter(|step| step.code.is_signal_return());
    let frame = signal_frames
        .filter(|step| {
            step.caller.is_some_and(|interrupted| {
                handled.iter().any(|fault| (fault.context, fault.pc) == (step.registers.sp, interrupted.pc))
            })
        })
        .last()?;
    // SAFETY: the walk has just come through this frame.
    let fault = unsafe {
        Fault::new(signal_frame::info_address(frame.registers.sp) as *const _, frame.registers.sp as *const _)
    };
    fault.filter(|fault| dispositions::is_watched(fault.signal()))
}

/// Reports the first thing that went wrong, once, and any damage that may have led to it.
fn report_first(context: &mut Context, latest: Option<&Fault>) -> bool {
    let masked = masked_fault(context);
    let Some(fault) = masked.as_ref().or(latest) else { return false };
    if !REPORTED.swap(true, Relaxed) {
        for damage in sweep::sweep().unwrap_or_default().damages {
            stores::report(context, &damage, Detection::AtCrash);
        }
        if !locals::get().is_explained.take() {
            record(context, fault, masked.is_some());
        }
    }
    true
}

/// The process is about to die of this signal.
#[inline(never)]
pub fn fatal(fault: &Fault) {
    if let Some(mut context) = (!fork::is_borrowing_memory()).then(|| Context::enter(Registers::here())).flatten() {
        spare_stack::run(&mut || {
            report_first(&mut context, Some(fault));
            records::append(&Record::Killed(fault.signal()));
        });
    }
}

/// The program is ending itself. Returns whether it does so from inside a fault's handler.
#[inline(never)]
pub fn report_masked_fault() -> bool {
    let mut is_inside = false;
    if locals::get().handled_faults.get()[0].context != 0
        && let Some(mut context) = Context::enter(Registers::here())
    {
        spare_stack::run(&mut || is_inside = report_first(&mut context, None));
    }
    is_inside
}
