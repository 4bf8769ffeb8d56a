//! How the kernel is called, and the calls that not every processor has under one name.

use std::arch::naked_asm;
use std::ffi::{c_int, c_long};

use cutrace_format::header::Architecture;
pub use libc::{
    SYS_fstat64 as FSTAT, SYS_fstatat64 as FSTATAT, SYS_ftruncate64 as FTRUNCATE, SYS_getgid32 as GETGID,
    SYS_getuid32 as GETUID, SYS_mmap2 as MMAP,
};

/// The commands of `fcntl` that take a `flock64` where that is not a `flock`, starting with `F_GETLK64`.
pub const LARGE_LOCK_COMMANDS: &[c_int] = &[12, 13, 14];
/// The other kind of program that the kernel may run, and what its loader puts for `$PLATFORM`.
pub const COMPANION: Option<(Architecture, &str)> = Some((Architecture::X86_64, "x86_64"));
/// How seccomp names this architecture.
pub const AUDIT_ARCHITECTURE: u32 = 0x4000_0003;

/// A file's offset as a call's last two arguments.
pub fn split(offset: u64) -> [usize; 2] {
    [offset as usize, (offset >> 32) as usize]
}

/// # Safety
/// The call must be sound with these arguments.
#[inline]
pub unsafe fn call(number: c_long, args: [usize; 6]) -> isize {
    // SAFETY: the kernel changes memory only as this call's own contract says.
    unsafe { enter_kernel(number, &args) }
}

/// The arguments take every register, which inline assembly may not. The loader has put the kernel's fast entry into
/// the thread's descriptor.
#[unsafe(naked)]
unsafe extern "C" fn enter_kernel(number: c_long, args: &[usize; 6]) -> isize {
    naked_asm!(
        ".cfi_startproc",
        ".irp saved, ebp,edi,esi,ebx",
        "push \\saved",
        ".cfi_adjust_cfa_offset 4",
        ".cfi_rel_offset \\saved, 0",
        ".endr",
        "mov eax, [esp + 20]",
        "mov ebp, [esp + 24]",
        "mov ebx, [ebp]",
        "mov ecx, [ebp + 4]",
        "mov edx, [ebp + 8]",
        "mov esi, [ebp + 12]",
        "mov edi, [ebp + 16]",
        "mov ebp, [ebp + 20]",
        "call dword ptr gs:[0x10]",
        ".irp saved, ebx,esi,edi,ebp",
        "pop \\saved",
        ".cfi_adjust_cfa_offset -4",
        ".cfi_restore \\saved",
        ".endr",
        "ret",
        ".cfi_endproc",
    )
}
