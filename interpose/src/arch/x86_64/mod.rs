//! x86-64: system calls, thread-local storage and facts about the instruction set.

#[macro_use]
pub mod stubs;
pub mod arguments;
pub mod builtins;
pub mod signal_frame;
mod steps;
mod stores;
#[macro_use]
mod thread_storage;
pub mod variadic;
pub mod vector;
#[macro_use]
pub mod wide;

use std::arch::asm;

use cutrace_format::header::Architecture;

pub const ARCHITECTURE: Architecture = Architecture::X86_64;

pub const PAGE: usize = 4096;
pub const CACHE_LINE: usize = 64;
pub const WORD: usize = 8;
/// A program's addresses have this many bits, unless it asks the kernel for higher ones.
pub const ADDRESS_BITS: u32 = 47;
/// Bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;

/// The loaded objects' class of ELF.
pub mod elf {
    pub use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment, Elf64_Shdr as Section, Elf64_Sym as Symbol};
}

/// How seccomp names this architecture.
pub const AUDIT_ARCHITECTURE: u32 = 0xc000_003e;

/// DWARF's register numbers.
pub const DWARF_FP: u64 = 6;
pub const DWARF_SP: u64 = 7;
pub const DWARF_RETURN_ADDRESS: u64 = 16;

/// # Safety
/// The call must be sound with these arguments.
#[inline]
pub unsafe fn syscall(number: i64, args: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only the registers named here, and memory as this call's own contract says.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") args[0], in("rsi") args[1], in("rdx") args[2], in("r10") args[3], in("r8") args[4], in("r9") args[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// # Safety
/// `top` is the aligned end of memory that nothing else uses, and that is enough for `work`.
pub unsafe fn call_on_stack(top: usize, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    // SAFETY: r12 is preserved by the call, and brings the stack pointer back.
    unsafe {
        asm!(
            "mov r12, rsp", "mov rsp, {top}", "call {run}", "mov rsp, r12",
            top = in(reg) top, run = sym run, in("rdi") &mut work, out("r12") _, clobber_abi("C"),
        );
    }
}

/// The registers that a function must preserve, and in which its callers may therefore keep pointers.
#[inline(always)]
pub fn preserved_registers() -> [usize; 6] {
    let mut values = [0; 6];
    // SAFETY: writes only the array.
    unsafe {
        asm!(
            "mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12",
            "mov [rax + 24], r13", "mov [rax + 32], r14", "mov [rax + 40], r15",
            in("rax") values.as_mut_ptr(), options(nostack, preserves_flags),
        );
    }
    values
}

/// glibc's descriptor of this thread. Except on the main thread, it lies at the top of the thread's stack.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer at its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, nomem, preserves_flags)) };
    pointer
}

/// The value that the stack protector puts above a function's buffers.
pub fn stack_protector_canary() -> usize {
    let canary;
    // SAFETY: the ABI keeps it in the thread's descriptor.
    unsafe { asm!("mov {}, fs:[0x28]", out(reg) canary, options(nostack, pure, readonly, preserves_flags)) };
    canary
}

/// Whether a function that starts with `code` loads the stack protector's canary.
pub fn loads_canary(code: &[u8]) -> bool {
    // mov reg, fs:[0x28]
    code.windows(9).any(|bytes| matches!(bytes, [0x64, 0x48 | 0x4c, 0x8b, _, 0x25, 0x28, 0, 0, 0]))
}

/// The longest call instruction, without prefixes.
pub const CALL_BYTES: usize = 7;

/// Whether `code` can end in a call, so that the address after it can be a return address.
pub fn ends_in_call(code: &[u8; CALL_BYTES]) -> bool {
    let indirect = |length: usize| code[CALL_BYTES - length] == 0xff && code[CALL_BYTES - length + 1] & 0x38 == 0x10;
    code[CALL_BYTES - 5] == 0xe8 || [2, 3, 4, 6, 7].into_iter().any(indirect)
}

/// What an unwinder needs of a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Registers {
    /// A return address, or an interrupted instruction's address plus one.
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

impl Registers {
    /// The function that this is inlined into.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: only reads registers.
        unsafe {
            asm!(
                "mov {fp}, rbp", "mov {sp}, rsp", "lea {pc}, [rip]",
                fp = out(reg) fp, sp = out(reg) sp, pc = out(reg) pc,
                options(nostack, nomem, preserves_flags),
            );
        }
        Self { pc, sp, fp }
    }

    /// The caller of a function whose stack and frame pointers were these on entry.
    ///
    /// # Safety
    /// That function has not returned.
    #[inline(always)]
    pub unsafe fn of_caller(entry_sp: usize, fp: usize) -> Self {
        // SAFETY: the call left its return address there.
        Self { pc: unsafe { *(entry_sp as *const usize) }, sp: entry_sp + WORD, fp }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognises_calls() {
        assert!(ends_in_call(&[0x90, 0x90, 0xe8, 1, 2, 3, 4]));
        assert!(ends_in_call(&[0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xd7]));
        assert!(ends_in_call(&[0x90, 0xff, 0x15, 1, 2, 3, 4]));
        assert!(!ends_in_call(&[0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xe0]));
    }
}
