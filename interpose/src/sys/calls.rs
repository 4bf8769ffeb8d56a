//! The system calls that are sound with any arguments of the right types.

use std::ffi::CStr;
use std::sync::atomic::AtomicU32;

use libc::*;

use super::{Result, call};
use crate::arch::system::{FSTAT, FSTATAT, FTRUNCATE, GETGID, GETUID, split};

/// A row gives the kernel only numbers, and the addresses and sizes of what its parameters borrow. What the kernel
/// writes is borrowed mutably, and is a C struct or bytes.
macro_rules! system_calls {
    ($($(#[$attribute:meta])* $name:ident($($parameter:ident: $type:ty),*) = $number:ident[$($word:expr),*];)*) => {$(
        $(#[$attribute])*
        #[inline]
        pub fn $name($($parameter: $type),*) -> Result<usize> {
            // SAFETY: the kernel touches only what the row's parameters borrow, and keeps no address.
            unsafe { call($number, [$($word as usize),*]) }
        }
    )*};
}

fn read<T: ?Sized>(value: &T) -> usize {
    std::ptr::from_ref(value).cast::<u8>() as usize
}

fn written<T: ?Sized>(value: &mut T) -> usize {
    std::ptr::from_mut(value).cast::<u8>() as usize
}

system_calls! {
    getpid() = SYS_getpid[];
    getppid() = SYS_getppid[];
    gettid() = SYS_gettid[];
    getuid() = GETUID[];
    getgid() = GETGID[];
    getrlimit(resource: u32, limits: &mut rlimit64) = SYS_prlimit64[0, resource, 0, written(limits)];
    uname(names: &mut utsname) = SYS_uname[written(names)];
    clock_gettime(clock: i32, time: &mut timespec) = SYS_clock_gettime[clock, written(time)];

    futex_wait(word: &AtomicU32, expected: u32, timeout: Option<&timespec>) =
        SYS_futex[read(word), FUTEX_WAIT | FUTEX_PRIVATE_FLAG, expected, timeout.map_or(0, read)];
    futex_wake(word: &AtomicU32, waiters: i32) = SYS_futex[read(word), FUTEX_WAKE | FUTEX_PRIVATE_FLAG, waiters];

    get_sigaltstack(stack: &mut stack_t) = SYS_sigaltstack[0, written(stack)];
    sigprocmask(how: i32, set: &u64, old: &mut u64) = SYS_rt_sigprocmask[how, read(set), written(old), size_of::<u64>()];
    sigpending(set: &mut u64) = SYS_rt_sigpending[written(set), size_of::<u64>()];
    sigqueueinfo(process: u32, info: &siginfo_t) = SYS_rt_sigqueueinfo[process, info.si_signo, read(info)];
    tgsigqueueinfo(process: u32, thread: u32, info: &siginfo_t) =
        SYS_rt_tgsigqueueinfo[process, thread, info.si_signo, read(info)];

    getcwd(buffer: &mut [u8]) = SYS_getcwd[written(buffer), buffer.len()];
    mkdir(path: &CStr, mode: u32) = SYS_mkdirat[AT_FDCWD, read(path), mode];
    unlink(path: &CStr) = SYS_unlinkat[AT_FDCWD, read(path), 0];
    access(path: &CStr, mode: i32) = SYS_faccessat[AT_FDCWD, read(path), mode];
    stat(path: &CStr, status: &mut stat64) = FSTATAT[AT_FDCWD, read(path), written(status), 0];
    readlink(path: &CStr, buffer: &mut [u8]) = SYS_readlinkat[AT_FDCWD, read(path), written(buffer), buffer.len()];
    xattr_length(path: &CStr, name: &CStr) = SYS_getxattr[read(path), read(name), 0, 0];

    open(path: &CStr, flags: i32, mode: u32) = SYS_openat[AT_FDCWD, read(path), flags, mode];
    close(file: i32) = SYS_close[file];
    fstat(file: i32, status: &mut stat64) = FSTAT[file, written(status)];
    status_flags(file: i32) = SYS_fcntl[file, F_GETFL];
    ftruncate(file: i32, length: u64) = FTRUNCATE[file, split(length)[0], split(length)[1]];
    flock(file: i32, operation: i32) = SYS_flock[file, operation];
    read_next(file: i32, buffer: &mut [u8]) = SYS_read[file, written(buffer), buffer.len()];
    pread(file: i32, buffer: &mut [u8], offset: u64) =
        SYS_pread64[file, written(buffer), buffer.len(), split(offset)[0], split(offset)[1]];
    getdents(file: i32, buffer: &mut [u8]) = SYS_getdents64[file, written(buffer), buffer.len()];
    write(file: i32, bytes: &[u8]) = SYS_write[file, read(bytes), bytes.len()];
    /// The kernel writes the time that is left.
    ppoll(file: &mut pollfd, timeout: &mut timespec) = SYS_ppoll[written(file), 1, written(timeout), 0];
    socket(family: i32, kind: i32) = SYS_socket[family, kind, 0];
    sendto(socket: i32, bytes: &[u8], flags: i32, address: &[u8]) =
        SYS_sendto[socket, read(bytes), bytes.len(), flags, read(address), address.len()];
}
