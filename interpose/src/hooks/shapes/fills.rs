//! Calls that fill a caller's buffer with as much as they have, up to a limit.

use super::filling::{Fill, Told};
use super::{paths, reads};
use crate::check::access;
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer, relatives};
use crate::thread::summons;

/// `limit` counts the call's characters.
pub fn fill(call: &Invocation, buffer: Argument<Pointer>, limit: usize, told: Told) -> Next {
    Fill::new(buffer, call.bytes(limit), told).run(call)
}

/// The same for a call that also reads a string.
pub fn from_string(call: &Invocation, string: Pointer, buffer: Argument<Pointer>, limit: usize, told: Told) -> Next {
    reads::string(call, string);
    fill(call, buffer, limit, told)
}

/// The same for one that hands a path to the kernel.
pub fn from_path(call: &Invocation, path: Pointer, buffer: Argument<Pointer>, limit: usize, told: Told) -> Next {
    paths::read(call, &[path]);
    fill(call, buffer, limit, told)
}

/// The `int` result counts elements of `element` bytes, as the limit does.
pub fn elements(call: &Invocation, buffer: Argument<Pointer>, limit: i32, element: usize) -> Next {
    let bytes = (limit.max(0) as usize).saturating_mul(element);
    Fill::new(buffer, bytes, Told::IntCount(element)).run(call)
}

/// `epoll_wait`, whose timeout is in milliseconds.
pub fn events(call: &Invocation, buffer: Argument<Pointer>, limit: i32, timeout: i32) -> Next {
    summons::note_timeout(timeout);
    elements(call, buffer, limit, size_of::<libc::epoll_event>())
}

pub fn receive(call: &Invocation, descriptor: i32, buffer: Argument<Pointer>, limit: usize) -> Next {
    // Fortified, it aborts before it reads. We read first to learn the size, but must not wait for input.
    let skips = limit > call.fortified() && !access::clamps() && relatives::would_wait(descriptor);
    Fill::new(buffer, limit, Told::Count(1)).run_with(call, |real| if skips { 0 } else { real.run() })
}

/// With `MSG_TRUNC` the result counts bytes that were thrown away.
pub fn receive_message(call: &Invocation, socket: i32, buffer: Argument<Pointer>, limit: usize, flags: i32) -> Next {
    if flags & libc::MSG_TRUNC != 0 && limit <= call.fortified() {
        return Next::Forward;
    }
    receive(call, socket, buffer, limit)
}

pub fn receive_items(
    call: &mut Invocation,
    buffer: Argument<Pointer>,
    size: Argument<usize>,
    count: Argument<usize>,
) -> Next {
    let bytes = size.checked_mul(*count).unwrap_or(0);
    if bytes == 0 || buffer.is_null() {
        return Next::Forward;
    }
    // Counting bytes instead of items also tells how much of a last, partial item arrived.
    call.set_count(size, 1);
    call.set_count(count, bytes);
    Next::Return(match fill(call, buffer, bytes, Told::Count(1)) {
        Next::Return(received) => received / *size,
        Next::Forward => call.real() / *size,
    })
}

pub fn line(call: &Invocation, buffer: Argument<Pointer>, limit: i32, stream: Pointer) -> Next {
    Fill::new(buffer, call.bytes(limit.max(0) as usize), Told::Line(stream)).with_lenient_limit().run(call)
}

pub fn unlimited_text(call: &Invocation, buffer: Argument<Pointer>) -> Next {
    Fill::new(buffer, usize::MAX, Told::TextIfReturned).with_lenient_limit().run(call)
}

pub fn network_address(call: &Invocation, family: i32, buffer: Argument<Pointer>) -> Next {
    let size = if family == libc::AF_INET6 { size_of::<libc::in6_addr>() } else { size_of::<libc::in_addr>() };
    elements(call, buffer, 1, size)
}
