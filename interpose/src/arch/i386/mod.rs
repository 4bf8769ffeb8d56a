//! i386 with SSE2: thread-local storage and facts about the instruction set.
//!
//! Three things set it apart. Arguments lie on the stack. No instruction addresses memory from the program counter.
//! And old programs align their stack only to four bytes, where Rust's code counts on sixteen.

#[macro_use]
pub mod stubs;
pub mod arguments;
pub mod frame_pointers;
pub mod interruption;
pub(super) mod plain;
pub mod signal_frame;
pub mod stop;
pub mod system;
#[macro_use]
pub mod thread_storage;
pub mod variadic;

use std::arch::{asm, naked_asm};
use std::mem::MaybeUninit;

use cutrace_format::header::Architecture;

use super::Registers;
pub use super::x86::{CACHE_LINE, CALL_BYTES, PAGE, ends_in_call, vector, wide};

pub const ARCHITECTURE: Architecture = Architecture::new(libc::EM_386, 4);

/// A program's addresses have this many bits.
pub const ADDRESS_BITS: u32 = 32;
/// Where addresses can run out, the fewest that a kernel gives a program.
pub const ADDRESS_LIMIT: Option<usize> = Some(3 << 30);
/// Bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 0;

/// The loaded objects' class of ELF.
pub mod elf {
    pub use libc::{Elf32_Ehdr as Header, Elf32_Phdr as Segment, Elf32_Shdr as Section, Elf32_Sym as Symbol};
}

/// DWARF's register numbers.
pub const DWARF_FP: u64 = 5;
pub const DWARF_SP: u64 = 4;
pub const DWARF_RETURN_ADDRESS: u64 = 8;

/// # Safety
/// `top` is the aligned end of memory that nothing else uses, and that is enough for `work`.
pub unsafe fn call_on_stack(top: usize, mut work: &mut dyn FnMut()) {
    extern "fastcall" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    #[unsafe(naked)]
    unsafe extern "fastcall" fn switch(work: &mut &mut dyn FnMut(), top: usize) {
        naked_asm!(
            ".cfi_startproc", enter_frame!(), "mov %edx, %esp", "call {run}", leave_frame!(), "ret", ".cfi_endproc",
            run = sym run, options(att_syntax),
        )
    }
    // SAFETY: the frame pointer brings the stack pointer back.
    unsafe { switch(&mut work, top) }
}

/// Comes first in a function that libc calls on the program's stack, however that is aligned.
#[inline(always)]
pub fn align_stack() {
    #[repr(align(32))]
    struct Aligned(#[expect(dead_code)] u8);
    // The compiler realigns a frame that has such a variable.
    let variable = MaybeUninit::<Aligned>::uninit();
    // SAFETY: it does nothing.
    unsafe { asm!("/* {} */", in(reg) variable.as_ptr(), options(nostack, preserves_flags)) };
}

/// The registers that a function must preserve, and in which its callers may therefore keep pointers.
#[inline(always)]
pub fn preserved_registers() -> [usize; 4] {
    let mut values = [0; 4];
    // SAFETY: writes only the array.
    unsafe {
        asm!(
            "mov [eax], ebx", "mov [eax + 4], ebp", "mov [eax + 8], esi", "mov [eax + 12], edi",
            in("eax") values.as_mut_ptr(), options(nostack, preserves_flags),
        );
    }
    values
}

/// glibc's descriptor of this thread. Except on the main thread, it lies at the top of the thread's stack.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer at its own address.
    unsafe { asm!("mov {}, gs:[0]", out(reg) pointer, options(nostack, pure, nomem, preserves_flags)) };
    pointer
}

/// The value that the stack protector puts above a function's buffers.
pub fn stack_protector_canary() -> usize {
    let canary;
    // SAFETY: the ABI keeps it in the thread's descriptor.
    unsafe { asm!("mov {}, gs:[0x14]", out(reg) canary, options(nostack, pure, readonly, preserves_flags)) };
    canary
}

/// Whether a function that starts with `code` loads the stack protector's canary.
pub fn loads_canary(code: &[u8]) -> bool {
    // mov eax, gs:[0x14], and the same for any register
    code.windows(7).any(|bytes| matches!(bytes, [0x65, 0xa1, 0x14, 0, 0, 0, _] | [0x65, 0x8b, _, 0x14, 0, 0, 0]))
}

impl Registers {
    /// The function that this is inlined into.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: only reads registers.
        unsafe {
            asm!(
                "mov %ebp, {fp}", "mov %esp, {sp}", "lea 2f@GOTOFF({pc}), {pc}", "2:",
                fp = out(reg) fp, sp = out(reg) sp, pc = inout(reg) thread_storage::global_offset_table() => pc,
                options(att_syntax, nostack, nomem, preserves_flags),
            );
        }
        Self { pc, sp, fp }
    }
}
