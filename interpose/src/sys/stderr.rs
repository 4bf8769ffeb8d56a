//! Messages to the user, written only where that cannot hurt the program.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{calls, file, limit, sandbox};
use crate::arch::system;

static IDENTITY: AtomicU64 = AtomicU64::new(0);

fn identity(status: &libc::stat64) -> u64 {
    status.st_ino ^ status.st_dev.rotate_left(32) ^ 1 << 63
}

/// Remembers what stderr is. A daemon may close it, and its number may then be one of the program's files.
pub fn remember() {
    IDENTITY.store(file::status_of(libc::STDERR_FILENO).map_or(0, |status| identity(&status)), Relaxed);
}

fn is_harmless(length: usize) -> bool {
    let Ok(status) = file::status_of(libc::STDERR_FILENO) else { return !sandbox::allows(system::FSTAT, &[2]) };
    let mut poll = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    let mut at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let _ = calls::ppoll(&mut poll, &mut at_once);
    let raises_sigpipe = poll.revents & (libc::POLLERR | libc::POLLHUP) != 0;
    let raises_sigxfsz = status.st_mode & libc::S_IFMT == libc::S_IFREG
        && limit(libc::RLIMIT_FSIZE).is_some_and(|limit| status.st_size as u64 + length as u64 > limit as u64);
    identity(&status) == IDENTITY.load(Relaxed) && !raises_sigpipe && !raises_sigxfsz
}

pub fn print(message: &str) {
    if is_harmless(message.len()) {
        let _ = calls::write(libc::STDERR_FILENO, message.as_bytes());
    }
}

pub fn warn(message: std::fmt::Arguments) {
    print(&format!("cutrace: warning: {message}\n"));
}

/// Text from the program, with nothing left in it that a terminal would act on.
pub fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).escape_debug().collect()
}
