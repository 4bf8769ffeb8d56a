//! x86-64: thread-local storage and facts about the instruction set.

#[macro_use]
pub mod stubs;
pub mod arguments;
mod call_number;
pub mod frame_pointers;
pub mod interruption;
pub(super) mod plain;
pub mod signal_frame;
pub mod stop;
pub mod system;
#[macro_use]
mod thread_storage;
pub mod variadic;

use std::arch::asm;

use cutrace_format::header::Architecture;

use super::Registers;
pub use super::x86::{CACHE_LINE, CALL_BYTES, PAGE, ends_in_call, vector, wide};

pub const ARCHITECTURE: Architecture = Architecture::X86_64;

/// A program's addresses have this many bits, unless it asks the kernel for higher ones.
pub const ADDRESS_BITS: u32 = 47;
/// Where addresses can run out, the fewest that a kernel gives a program.
pub const ADDRESS_LIMIT: Option<usize> = None;
/// Bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;

/// The loaded objects' class of ELF.
pub mod elf {
    pub use libc::{Elf64_Ehdr as Header, Elf64_Phdr as Segment, Elf64_Shdr as Section, Elf64_Sym as Symbol};
}

/// DWARF's register numbers.
pub const DWARF_FP: u64 = 6;
pub const DWARF_SP: u64 = 7;
pub const DWARF_RETURN_ADDRESS: u64 = 16;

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

/// Comes first in a function that libc calls on the program's stack. Here that is always aligned.
#[inline(always)]
pub fn align_stack() {}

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
}
