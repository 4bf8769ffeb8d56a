//! How the kernel is called, and the calls that not every processor has under one name.

use std::arch::asm;
use std::ffi::{c_int, c_long};

use cutrace_format::header::Architecture;
pub use libc::{
    SYS_fstat as FSTAT, SYS_ftruncate as FTRUNCATE, SYS_getgid as GETGID, SYS_getuid as GETUID, SYS_mmap as MMAP,
    SYS_newfstatat as FSTATAT,
};

/// The commands of `fcntl` that take a `flock64` where that is not a `flock`, starting with `F_GETLK64`.
pub const LARGE_LOCK_COMMANDS: &[c_int] = &[];
/// The other kind of program that the kernel may run, and what its loader puts for `$PLATFORM`.
pub const COMPANION: Option<(Architecture, &str)> = Some((Architecture::I386, "i686"));
/// How seccomp names this architecture.
pub const AUDIT_ARCHITECTURE: u32 = 0xc000_003e;

/// A file's offset as a call's last two arguments.
pub fn split(offset: u64) -> [usize; 2] {
    [offset as usize, 0]
}

/// # Safety
/// The call must be sound with these arguments.
#[inline]
pub unsafe fn call(number: c_long, args: [usize; 6]) -> isize {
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
