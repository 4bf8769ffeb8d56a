//! The kernel, by raw system calls. libc's wrappers may be the program's own, are cancellation points
//! and change `errno`.

#[macro_use]
mod thread_variable;

pub mod actions;
pub mod arena;
pub mod calls;
pub mod file;
pub mod list;
pub mod lock;
pub mod memory;
pub mod pairs;
pub mod pointer;
pub mod sandbox;
pub mod sets;
pub mod spare_stack;
pub mod stderr;
pub mod table;
pub mod task;
pub mod zeroed;

use std::sync::atomic::AtomicU32;

use zeroed::Zeroable;

use crate::arch;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub i32);

impl std::fmt::Display for Errno {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        // strerror may allocate, to translate.
        match self.0 {
            libc::EMFILE | libc::ENFILE => formatter.write_str("too many open files"),
            libc::ENOENT => formatter.write_str("no such file or folder"),
            error => write!(formatter, "{} (os error {error})", std::io::Error::from_raw_os_error(error).kind()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Errno>;

/// Makes a system call, or fails with `EPERM` if the program's sandbox would not allow it.
///
/// # Safety
/// The call must be sound with these arguments.
unsafe fn call<const N: usize>(number: libc::c_long, args: [usize; N]) -> Result<usize> {
    if !sandbox::allows(number, &args) {
        return Err(Errno(libc::EPERM));
    }
    // SAFETY: the same call with the same arguments; the kernel ignores the zeros after them.
    match unsafe { arch::system::call(number, std::array::from_fn(|index| if index < N { args[index] } else { 0 })) } {
        error @ -4095..0 => Err(Errno(-error as i32)),
        result => Ok(result as usize),
    }
}

/// Has `call` fill in a value.
fn query<T: Zeroable>(call: impl FnOnce(&mut T) -> Result<usize>) -> Result<T> {
    let mut value = zeroed::value();
    call(&mut value)?;
    Ok(value)
}

pub fn process_id() -> Option<u32> {
    calls::getpid().ok().map(|pid| pid as u32)
}

pub fn parent_id() -> u32 {
    calls::getppid().unwrap_or(0) as u32
}

/// The real user and group.
pub fn owner_ids() -> Result<(u32, u32)> {
    Ok((calls::getuid()? as u32, calls::getgid()? as u32))
}

pub fn thread_id() -> u32 {
    if let Ok(id) = calls::gettid() {
        return id as u32;
    }
    let mut clock = 0;
    // SAFETY: writes only `clock`. glibc derives it from the id that it keeps, without a system call.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    !(clock >> 3) as u32
}

/// A resource's soft limit, where it has one. For addresses, that is also how many a small word can tell apart.
pub fn limit(resource: u32) -> Option<usize> {
    let limits = query(|limits| calls::getrlimit(resource, limits)).ok();
    let soft = limits.map(|limits| limits.rlim_cur).filter(|soft| *soft != libc::RLIM64_INFINITY);
    let soft = soft.and_then(|soft| usize::try_from(soft).ok());
    match arch::ADDRESS_LIMIT {
        Some(most) if resource == libc::RLIMIT_AS => Some(soft.map_or(most, |soft| soft.min(most))),
        _ => soft,
    }
}

pub fn host_name() -> Vec<u8> {
    let Ok(names) = query(calls::uname) else { return Vec::new() };
    names.nodename.iter().map(|letter| *letter as u8).take_while(|letter| *letter != 0).collect()
}

/// Sleeps while `word` is `expected`, for at most `timeout`. May return early.
pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<&libc::timespec>) {
    let _ = calls::futex_wait(word, expected, timeout);
}

pub fn wake(word: &AtomicU32, waiters: i32) {
    let _ = calls::futex_wake(word, waiters);
}

pub fn signal_stack() -> Result<libc::stack_t> {
    query(calls::get_sigaltstack)
}

/// # Safety
/// The stack stays mapped, and is used for nothing else, while it is installed.
pub unsafe fn set_signal_stack(stack: &libc::stack_t) -> Result<usize> {
    // SAFETY: reads only the description. Handlers then run on memory that is kept for them.
    unsafe { call(libc::SYS_sigaltstack, [std::ptr::from_ref(stack) as usize, 0]) }
}

/// Changes the thread's mask as `sigprocmask` does, and returns the one it had.
pub fn signal_mask(how: i32, set: u64) -> Result<u64> {
    query(|old| calls::sigprocmask(how, &set, old))
}

/// Sends a signal with these details to one of our own threads.
pub fn queue_signal(process: u32, thread: u32, info: &libc::siginfo_t) -> Result<usize> {
    calls::tgsigqueueinfo(process, thread, info)
}

pub fn socket_type(socket: i32) -> Result<i32> {
    let (mut kind, mut length) = (0, size_of::<i32>() as libc::socklen_t);
    let option = [libc::SOL_SOCKET as usize, libc::SO_TYPE as usize];
    let arguments = [socket as usize, option[0], option[1], &raw mut kind as usize, &raw mut length as usize];
    // SAFETY: writes at most `length` bytes to `kind`.
    unsafe { call(libc::SYS_getsockopt, arguments) }.map(|_| kind)
}

pub fn set_errno(error: i32) {
    // SAFETY: the thread's own errno.
    unsafe { *libc::__errno_location() = error };
}

pub fn errno() -> i32 {
    // SAFETY: the thread's own errno.
    unsafe { *libc::__errno_location() }
}
