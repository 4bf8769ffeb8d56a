//! Plain versions of the functions that the compiler calls, which work before anything is resolved.

use std::arch::naked_asm;

/// Defines `$symbols`, which jump to the address in `$pointer`.
macro_rules! jump_through {
    ($pointer:ident, $($symbols:expr),+) => {
        std::arch::global_asm!($($symbols,)+ "jmp [rip + {pointer}]", pointer = sym $pointer);
    };
}
pub(crate) use jump_through;

#[unsafe(naked)]
pub extern "C" fn plain_memmove() {
    naked_asm!(
        "mov rax, rdi",
        "mov rcx, rdi",
        "sub rcx, rsi",
        "cmp rcx, rdx",
        "jb 2f",
        "mov rcx, rdx",
        "rep movsb",
        "ret",
        "2:",
        "mov cl, [rsi + rdx - 1]",
        "mov [rdi + rdx - 1], cl",
        "dec rdx",
        "jnz 2b",
        "ret",
    )
}

#[unsafe(naked)]
pub extern "C" fn plain_memset() {
    naked_asm!("mov r8, rdi", "mov eax, esi", "mov rcx, rdx", "rep stosb", "mov rax, r8", "ret")
}

#[unsafe(naked)]
pub extern "C" fn plain_memcmp() {
    naked_asm!(
        "xor eax, eax",
        "2:",
        "sub rdx, 1",
        "jb 3f",
        "movzx eax, byte ptr [rdi]",
        "movzx ecx, byte ptr [rsi]",
        "inc rdi",
        "inc rsi",
        "sub eax, ecx",
        "jz 2b",
        "3:",
        "ret",
    )
}

#[unsafe(naked)]
pub extern "C" fn plain_strlen() {
    naked_asm!("mov rax, -1", "2:", "inc rax", "cmp byte ptr [rdi + rax], 0", "jne 2b", "ret")
}
