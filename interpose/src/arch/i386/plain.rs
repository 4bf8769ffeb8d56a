//! Plain versions of the functions that the compiler calls, which work before anything is resolved.

use std::arch::naked_asm;

/// Defines `$symbols`, which jump to the address in `$pointer`.
macro_rules! jump_through {
    ($pointer:ident, $($symbols:expr),+) => {
        std::arch::global_asm!(
            $($symbols,)+
            ".cfi_startproc", load_own_address!("%eax"), "jmp *{pointer}-2b(%eax)", ".cfi_endproc",
            pointer = sym $pointer, options(att_syntax),
        );
    };
}
pub(crate) use jump_through;

#[unsafe(naked)]
pub extern "C" fn plain_memmove() {
    naked_asm!(
        "push esi",
        "push edi",
        "mov edi, [esp + 12]",
        "mov esi, [esp + 16]",
        "mov ecx, [esp + 20]",
        "mov eax, edi",
        "sub eax, esi",
        "cmp eax, ecx",
        "jb 2f",
        "rep movsb",
        "jmp 3f",
        "2:",
        "mov al, [esi + ecx - 1]",
        "mov [edi + ecx - 1], al",
        "dec ecx",
        "jnz 2b",
        "3:",
        "mov eax, [esp + 12]",
        "pop edi",
        "pop esi",
        "ret",
    )
}

#[unsafe(naked)]
pub extern "C" fn plain_memset() {
    naked_asm!(
        "mov edx, edi",
        "mov edi, [esp + 4]",
        "mov eax, [esp + 8]",
        "mov ecx, [esp + 12]",
        "rep stosb",
        "mov edi, edx",
        "mov eax, [esp + 4]",
        "ret",
    )
}

#[unsafe(naked)]
pub extern "C" fn plain_memcmp() {
    naked_asm!(
        "push esi",
        "push edi",
        "mov edi, [esp + 12]",
        "mov esi, [esp + 16]",
        "mov edx, [esp + 20]",
        "xor eax, eax",
        "2:",
        "sub edx, 1",
        "jb 3f",
        "movzx eax, byte ptr [edi]",
        "movzx ecx, byte ptr [esi]",
        "inc edi",
        "inc esi",
        "sub eax, ecx",
        "jz 2b",
        "3:",
        "pop edi",
        "pop esi",
        "ret",
    )
}

#[unsafe(naked)]
pub extern "C" fn plain_strlen() {
    naked_asm!("mov ecx, [esp + 4]", "mov eax, -1", "2:", "inc eax", "cmp byte ptr [ecx + eax], 0", "jne 2b", "ret")
}
