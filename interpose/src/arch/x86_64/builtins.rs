//! Private definitions of the functions that the compiler calls, so that our own copies are not hooked.
//!
//! Each jumps through a pointer. That starts at a plain version, which works before anything is
//! resolved, and is switched to libc's at start-up.

use std::arch::naked_asm;
use std::ffi::CStr;
use std::sync::atomic::AtomicPtr;

macro_rules! builtins {
    ($($pointer:ident = $plain:ident, $libc_name:literal, [$($symbol:literal),+];)*) => {
        $(
            pub static $pointer: AtomicPtr<()> = AtomicPtr::new($plain as *mut ());
            #[cfg(not(test))]
            std::arch::global_asm!(
                $(concat!(".globl ", $symbol), concat!(".hidden ", $symbol), concat!($symbol, ":"),)+
                "jmp [rip + {pointer}]",
                pointer = sym $pointer,
            );
        )*
        pub static ALL: &[(&CStr, &AtomicPtr<()>)] = &[$(($libc_name, &$pointer)),*];
    };
}

builtins! {
    MEMMOVE = plain_memmove, c"memmove", ["memcpy", "memmove"];
    MEMSET = plain_memset, c"memset", ["memset"];
    MEMCMP = plain_memcmp, c"memcmp", ["memcmp", "bcmp"];
    STRLEN = plain_strlen, c"strlen", ["strlen"];
}

#[unsafe(naked)]
extern "C" fn plain_memmove() {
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
extern "C" fn plain_memset() {
    naked_asm!("mov r8, rdi", "mov eax, esi", "mov rcx, rdx", "rep stosb", "mov rax, r8", "ret")
}

#[unsafe(naked)]
extern "C" fn plain_memcmp() {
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
extern "C" fn plain_strlen() {
    naked_asm!("mov rax, -1", "2:", "inc rax", "cmp byte ptr [rdi + rax], 0", "jne 2b", "ret")
}
