//! The frame that the kernel builds for a signal handler: a return address, the context, the signal's
//! details and the vector registers, in that order.

use std::arch::asm;
use std::mem::offset_of;

use libc::{siginfo_t, ucontext_t};

use crate::arch::x86::stores;
use crate::arch::{RED_ZONE, Registers, WORD};

/// The kernel's context is shorter than libc's.
pub const CONTEXT_BYTES: usize = offset_of!(ucontext_t, uc_sigmask) + 8;

/// Defines `$name`, a signal handler that calls `$function` with its entry's stack pointer as a fourth argument.
macro_rules! signal_entry_point {
    ($name:ident, $function:path) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            std::arch::naked_asm!(".cfi_startproc", "mov rcx, rsp", "jmp {}", ".cfi_endproc", sym $function)
        }
    };
}
pub(crate) use signal_entry_point;

/// Whether `code` is what a handler returns to, for a program that brings its own without an unwind table.
pub fn is_return(code: &[u8]) -> bool {
    // mov rax, the number of rt_sigreturn; syscall
    code.starts_with(&[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05])
}

/// Reads the interrupted registers. `frame` is that of the code that a handler returns to.
pub fn interrupted(frame: Registers, mut read: impl FnMut(usize) -> Option<usize>) -> Option<Registers> {
    let mut register = |index: i32| read(frame.sp + offset_of!(ucontext_t, uc_mcontext) + WORD * index as usize);
    let pc = register(libc::REG_RIP)?.wrapping_add(1);
    Some(Registers { pc, sp: register(libc::REG_RSP)?, fp: register(libc::REG_RBP)? })
}

pub fn registers(context: &ucontext_t) -> Registers {
    let register = |index: i32| context.uc_mcontext.gregs[index as usize] as usize;
    Registers { pc: register(libc::REG_RIP).wrapping_add(1), sp: register(libc::REG_RSP), fp: register(libc::REG_RBP) }
}

pub fn general_registers(context: &ucontext_t) -> impl Iterator<Item = usize> {
    context.uc_mcontext.gregs[..=libc::REG_RSP as usize].iter().map(|value| *value as usize)
}

/// Whether a page fault at `address` came from a store. `read` gives as many of some bytes as there are.
pub fn is_write(context: &ucontext_t, address: usize, read: fn(usize, usize) -> Vec<u8>) -> bool {
    const WRITE: usize = 2;
    let register = |index: i32| context.uc_mcontext.gregs[index as usize] as usize;
    match register(libc::REG_ERR) {
        // The processor's code always says that a program made the access. gVisor leaves it out.
        0 => {
            let distance = |pointer| address.abs_diff(register(pointer));
            let code = read(register(libc::REG_RIP), stores::LONGEST_INSTRUCTION);
            stores::is_store(&code, distance(libc::REG_RDI) < distance(libc::REG_RSI))
        }
        error => error & WRITE != 0,
    }
}

/// Where the context lies if the kernel itself entered a handler with this stack pointer.
pub fn context_address(entry_sp: usize) -> usize {
    entry_sp + WORD
}

/// The signal's details in the frame whose context is at `context`.
pub fn info_address(context: usize) -> usize {
    context + CONTEXT_BYTES
}

/// Where a frame that lies at `start..end` on the signal stack would have gone on the interrupted stack.
pub fn place_below(interrupted_sp: usize, start: usize, end: usize) -> usize {
    // The saved vector registers must keep their 64-byte alignment.
    let highest = interrupted_sp.wrapping_sub(RED_ZONE + (end - start));
    highest.wrapping_sub(highest.wrapping_sub(start) % 64)
}

/// Copies the frame at `start..end` to `place`.
///
/// # Safety
/// `start..end` holds a frame that the kernel built, and as many bytes at `place` are free stack.
pub unsafe fn relocate(start: usize, end: usize, place: usize) {
    // SAFETY: the source is a whole frame and the target free stack. The context's pointer to the vector registers is the only one within the frame.
    unsafe {
        std::ptr::copy(start as *const u8, place as *mut u8, end - start);
        let vectors = &raw mut (*(context_address(place) as *mut ucontext_t)).uc_mcontext.fpregs;
        if !(*vectors).is_null() {
            *vectors = (*vectors).wrapping_byte_add(place.wrapping_sub(start));
        }
    }
}

/// Calls a handler that was installed with these flags.
///
/// # Safety
/// The other arguments are a signal handler's, or null from a runtime that passes a signal on.
pub unsafe fn call_handler(handler: usize, _flags: i32, signal: i32, info: *mut siginfo_t, context: *mut ucontext_t) {
    type Handler = unsafe extern "C" fn(i32, *mut siginfo_t, *mut ucontext_t);
    // SAFETY: a handler takes these, or ignores the last two.
    unsafe { std::mem::transmute::<usize, Handler>(handler)(signal, info, context) }
}

/// Enters a handler that was installed with these flags as the kernel would have, leaving no frame of ours behind.
///
/// # Safety
/// `frame` is a signal frame that holds `info`, and nothing on the current stack is needed any more.
pub unsafe fn enter_handler(handler: usize, _flags: i32, signal: i32, frame: usize, info: *mut siginfo_t) -> ! {
    // SAFETY: the handler returns into the frame's `sigreturn`, which restores every register.
    unsafe {
        asm!(
            "mov rsp, rcx", "jmp r11",
            in("rcx") frame, in("r11") handler, in("rax") 0,
            in("rdi") signal, in("rsi") info, in("rdx") context_address(frame),
            options(noreturn),
        )
    }
}
