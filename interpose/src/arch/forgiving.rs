//! A load that gives 0 where a plain one would fault.
//!
//! Its instruction has a prefix that changes nothing and that no compiler emits. The signal handler knows it by
//! that, and skips it.

use std::arch::asm;

use libc::ucontext_t;

/// `ds mov rax, [rax]`, and the places of the result and of the instruction pointer in a signal's context.
#[cfg(target_arch = "x86_64")]
const LOAD: (&[u8], i32, i32) = (&[0x3e, 0x48, 0x8b, 0x00], libc::REG_RAX, libc::REG_RIP);
#[cfg(target_arch = "x86")]
const LOAD: (&[u8], i32, i32) = (&[0x3e, 0x8b, 0x00], libc::REG_EAX, libc::REG_EIP);

/// For an address that is valid unless the program has gone wrong. It cannot be forgiven while the fault's signal is
/// blocked, as it is in that signal's own handler.
#[inline(always)]
pub fn load(mut address: usize) -> usize {
    // SAFETY: it only reads, out of the compiler's sight, and a fault ends as if it had read 0.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(".byte 0x3e", "mov rax, [rax]", inout("rax") address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "x86")]
        asm!(".byte 0x3e", "mov eax, [eax]", inout("eax") address, options(nostack, readonly, preserves_flags));
    }
    address
}

/// Whether `code` starts with [`load`]'s instruction.
pub fn is_load(code: &[u8]) -> bool {
    code.starts_with(LOAD.0)
}

/// # Safety
/// `context` belongs to a signal that has interrupted [`load`], and whose handler is running.
pub unsafe fn complete(context: *mut ucontext_t) {
    let (instruction, result, next) = LOAD;
    // SAFETY: both are in the kernel's frame. Volatile, because only the kernel reads them again.
    unsafe {
        let register = |index: i32| &raw mut (*context).uc_mcontext.gregs[index as usize];
        register(result).write_volatile(0);
        register(next).write_volatile(register(next).read().wrapping_add(instruction.len() as libc::greg_t));
    }
}
