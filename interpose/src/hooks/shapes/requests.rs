//! Calls whose structures depend on another argument.

use std::ffi::{c_int, c_long, c_ulong};

use libc::{flock, flock64, timespec, timeval, winsize};

use super::structures::{self, FillsIf, Part, reads, updates, writes};
use crate::arch::system::LARGE_LOCK_COMMANDS;
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer};
use crate::sys::file;
use crate::thread::masks::Mask;

const BLKGETSIZE: u32 = 0x1260;
const BLKGETSIZE64: u32 = libc::_IOR::<usize>(0x12, 114) as u32;

/// Only requests that mean the same for every device: the size in a driver's own request is often wrong.
pub fn ioctl(call: &Invocation, request: u32, argument: Argument<Pointer>) -> Next {
    let part = match libc::Ioctl::from(request) {
        libc::FIONREAD | libc::TIOCOUTQ | libc::TIOCGPGRP | libc::TIOCMGET | libc::BLKSSZGET => {
            writes::<c_int>(argument)
        }
        libc::FIONBIO | libc::TIOCSPGRP | libc::TIOCMSET => reads::<c_int>(argument),
        libc::TIOCGWINSZ => writes::<winsize>(argument),
        libc::TIOCSWINSZ => reads::<winsize>(argument),
        _ if request == BLKGETSIZE => writes::<c_ulong>(argument),
        _ if request == BLKGETSIZE64 => writes::<u64>(argument),
        _ => return Next::Forward,
    };
    structures::fill(call, FillsIf::Zero, &[part])
}

pub fn fcntl(call: &Invocation, command: c_int, argument: Argument<Pointer>) -> Next {
    let part = match command {
        libc::F_GETLK | libc::F_OFD_GETLK => updates::<flock>(argument),
        libc::F_SETLK | libc::F_SETLKW | libc::F_OFD_SETLK | libc::F_OFD_SETLKW => reads::<flock>(argument),
        _ if LARGE_LOCK_COMMANDS.first() == Some(&command) => updates::<flock64>(argument),
        _ if LARGE_LOCK_COMMANDS.contains(&command) => reads::<flock64>(argument),
        _ => return Next::Forward,
    };
    structures::touch(call, &[part])
}

/// The kernel stops at the end of the table of descriptors, and `select(getdtablesize(), ...)` relies on that.
fn descriptor_sets(count: c_int, sets: [Argument<Pointer>; 3]) -> [Part; 3] {
    let usual = libc::FD_SETSIZE as c_int;
    let touched = if count <= usual || file::status_of(count - 1).is_ok() { count } else { usual };
    let words = (touched.max(0) as u32).div_ceil(c_long::BITS);
    sets.map(|set| updates::<c_long>(set).times(words))
}

pub fn select(call: &Invocation, count: c_int, sets: [Argument<Pointer>; 3], timeout: Argument<Pointer>) -> Next {
    let [readable, writable, failed] = descriptor_sets(count, sets);
    structures::touch(call, &[readable, writable, failed, updates::<timeval>(timeout)])
}

pub fn pselect(
    call: &Invocation,
    count: c_int,
    sets: [Argument<Pointer>; 3],
    timeout: Argument<Pointer>,
    mask: Argument<Pointer>,
) -> Next {
    let [readable, writable, failed] = descriptor_sets(count, sets);
    structures::touch(call, &[readable, writable, failed, reads::<timespec>(timeout), reads::<Mask>(mask)])
}
