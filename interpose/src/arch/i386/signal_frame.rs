//! The frame that the kernel builds for a signal handler. There are two kinds, and the vector registers follow both:
//!
//! ```text
//! with SA_SIGINFO    return address, signal, &info, &context, info, context
//! without            return address, signal, registers
//! ```
//!
//! Our handlers get the first. Old programs declare a second parameter in order to read and change those registers.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use libc::{mcontext_t, siginfo_t, ucontext_t};

use crate::arch::x86::stores;
use crate::arch::{Registers, WORD};

const INFO_OFFSET: usize = 4 * WORD;
const CONTEXT_OFFSET: usize = INFO_OFFSET + size_of::<siginfo_t>();
/// The kernel's context is shorter than libc's.
pub const CONTEXT_BYTES: usize = offset_of!(ucontext_t, uc_sigmask) + 8;
/// The code that returns from the second kind of frame starts by taking the signal off the stack.
const POP_EAX: u8 = 0x58;

/// Defines `$name`, a signal handler that calls `$function` with its entry's stack pointer as a fourth argument.
macro_rules! signal_entry_point {
    ($name:ident, $function:path) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc", "mov %esp, %eax", enter_frame!(),
                "push %eax", "pushl 16(%ebp)", "pushl 12(%ebp)", "pushl 8(%ebp)",
                "call {}", leave_frame!(), "ret", ".cfi_endproc",
                sym $function, options(att_syntax),
            )
        }
    };
}
pub(crate) use signal_entry_point;

/// Whether `code` is what a handler returns to. Neither libc's nor every kernel's has an unwind table that says so.
pub fn is_return(code: &[u8]) -> bool {
    // mov eax, the number of sigreturn or rt_sigreturn; int 0x80
    matches!(code, [POP_EAX, 0xb8, 119, 0, 0, 0, 0xcd, 0x80, ..] | [0xb8, 173, 0, 0, 0, 0xcd, 0x80, ..])
}

/// Reads the interrupted registers. `frame` is that of the code that a handler returns to.
pub fn interrupted(frame: Registers, mut read: impl FnMut(usize) -> Option<usize>) -> Option<Registers> {
    let first_byte = read(frame.pc / WORD * WORD)?.to_le_bytes()[frame.pc % WORD];
    let registers = match first_byte {
        POP_EAX => frame.sp + WORD,
        _ => context_address(frame.sp - WORD) + offset_of!(ucontext_t, uc_mcontext),
    };
    let mut register = |index: i32| read(registers + WORD * index as usize);
    let pc = register(libc::REG_EIP)?.wrapping_add(1);
    Some(Registers { pc, sp: register(libc::REG_ESP)?, fp: register(libc::REG_EBP)? })
}

fn register(context: &ucontext_t, index: i32) -> usize {
    context.uc_mcontext.gregs[index as usize] as usize
}

pub fn registers(context: &ucontext_t) -> Registers {
    let [pc, sp, fp] = [libc::REG_EIP, libc::REG_ESP, libc::REG_EBP].map(|index| register(context, index));
    Registers { pc: pc.wrapping_add(1), sp, fp }
}

pub fn general_registers(context: &ucontext_t) -> impl Iterator<Item = usize> {
    (libc::REG_EDI..=libc::REG_EAX).map(|index| register(context, index))
}

/// Whether a page fault at `address` came from a store. `read` gives as many of some bytes as there are.
pub fn is_write(context: &ucontext_t, address: usize, read: fn(usize, usize) -> Vec<u8>) -> bool {
    const WRITE: usize = 2;
    match register(context, libc::REG_ERR) {
        // The processor's code always says that a program made the access. An emulator may leave it out.
        0 => {
            let distance = |pointer| address.abs_diff(register(context, pointer));
            let code = read(register(context, libc::REG_EIP), stores::LONGEST_INSTRUCTION);
            stores::is_store(&code, distance(libc::REG_EDI) < distance(libc::REG_ESI))
        }
        error => error & WRITE != 0,
    }
}

/// Where the context lies if the kernel itself entered a handler with this stack pointer.
pub fn context_address(entry_sp: usize) -> usize {
    entry_sp.wrapping_add(CONTEXT_OFFSET)
}

/// The signal's details in the frame whose context is at `context`.
pub fn info_address(context: usize) -> usize {
    context.wrapping_sub(size_of::<siginfo_t>())
}

/// Where a frame that lies at `start..end` on the signal stack would have gone on the interrupted stack.
pub fn place_below(interrupted_sp: usize, start: usize, end: usize) -> usize {
    // The saved vector registers must keep their 64-byte alignment.
    let highest = interrupted_sp.wrapping_sub(end - start);
    highest.wrapping_sub(highest.wrapping_sub(start) % 64)
}

/// Copies the frame at `start..end` to `place`.
///
/// # Safety
/// `start..end` holds a frame that the kernel built, and as many bytes at `place` are free stack.
pub unsafe fn relocate(start: usize, end: usize, place: usize) {
    // SAFETY: the source is a whole frame and the target free stack. Only these three point within the frame.
    unsafe {
        std::ptr::copy(start as *const u8, place as *mut u8, end - start);
        *((place + 2 * WORD) as *mut [usize; 2]) = [place + INFO_OFFSET, context_address(place)];
        let vectors = &raw mut (*(context_address(place) as *mut ucontext_t)).uc_mcontext.fpregs;
        if !(*vectors).is_null() {
            *vectors = (*vectors).wrapping_byte_add(place.wrapping_sub(start));
        }
    }
}

/// Gives the handler in ecx the signal and a copy of the registers, and takes back what it has changed. The
/// stack holds the arguments of a handler with `SA_SIGINFO`.
#[unsafe(naked)]
extern "C" fn pass_registers_by_value() {
    naked_asm!(
        ".cfi_startproc", enter_frame!(), "sub $96, %esp",
        "mov 8(%ebp), %eax", "mov %eax, (%esp)",
        "mov 16(%ebp), %edx",
        ".irp n, 0,8,16,24,32,40,48,56,64,72,80", "movq {registers}+\\n(%edx), %xmm0", "movq %xmm0, 4+\\n(%esp)", ".endr",
        "call *%ecx",
        "mov 16(%ebp), %edx",
        ".irp n, 0,8,16,24,32,40,48,56,64,72,80", "movq 4+\\n(%esp), %xmm0", "movq %xmm0, {registers}+\\n(%edx)", ".endr",
        leave_frame!(), "ret", ".cfi_endproc",
        registers = const offset_of!(ucontext_t, uc_mcontext), options(att_syntax),
    )
}

const _: () = assert!(size_of::<mcontext_t>() == 88);

fn way_into(handler: usize, flags: i32) -> usize {
    if flags & libc::SA_SIGINFO == 0 { pass_registers_by_value as *const () as usize } else { handler }
}

/// Calls a handler that was installed with these flags.
///
/// # Safety
/// The other arguments are a signal handler's, or null from a runtime that passes a signal on.
pub unsafe fn call_handler(handler: usize, flags: i32, signal: i32, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: an ordinary call on an aligned stack, with the handler in ecx as well.
    unsafe {
        asm!(
            "call {call}",
            call = sym call_with_three,
            in("ecx") handler, in("eax") if context.is_null() { handler } else { way_into(handler, flags) },
            in("edx") &[signal as usize, info as usize, context as usize],
            clobber_abi("C"),
        );
    }
}

/// Calls the function in eax with the three words at edx.
#[unsafe(naked)]
extern "C" fn call_with_three() {
    naked_asm!(
        ".cfi_startproc",
        enter_frame!(),
        "sub $4, %esp",
        "pushl 8(%edx)",
        "pushl 4(%edx)",
        "pushl (%edx)",
        "call *%eax",
        leave_frame!(),
        "ret",
        ".cfi_endproc",
        options(att_syntax),
    )
}

/// Enters a handler that was installed with these flags as the kernel would have.
///
/// # Safety
/// `frame` is a signal frame that holds `info`, and nothing on the current stack is needed any more.
pub unsafe fn enter_handler(handler: usize, flags: i32, _signal: i32, frame: usize, _info: *mut siginfo_t) -> ! {
    // SAFETY: the frame holds the arguments. The handler returns into its `sigreturn`, which restores every register.
    unsafe {
        asm!(
            "mov esp, edx", "jmp eax",
            in("edx") frame, in("eax") way_into(handler, flags), in("ecx") handler,
            options(noreturn),
        )
    }
}
