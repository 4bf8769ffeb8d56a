//! Calls that fill a caller's buffer with as much as they have, up to a limit.

use super::filling::{Fill, Told, fill};
use super::{paths, reads};
use crate::check::access;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::loader::symbols::real;
use crate::sys;

/// `read(descriptor, buffer, limit)`.
pub const RECEIVE: Behaviour = Behaviour::new(|call| {
    // Fortified, it aborts before it reads. We read first to learn the size, but must not wait for input.
    let mut ready = libc::pollfd { fd: call.args[0] as i32, events: libc::POLLIN, revents: 0 };
    let mut would_wait = || call.call(real!(c"poll"), [&raw mut ready as usize, 1, 0]) as i32 == 0;
    let skips = call.args[2] > call.fortified()
        && !access::clamps()
        && sys::sandbox::allows(libc::SYS_poll, &[])
        && would_wait();
    fill(1, call.args[2], Told::Count(1)).run_with(call, |call| if skips { 0 } else { call.real() })
});

/// With `MSG_TRUNC` the result counts bytes that were thrown away.
pub const RECEIVE_MESSAGE: Behaviour = Behaviour::new(|call| {
    let flags = call.args[if call.fortify_argument().is_some() { 4 } else { 3 }] as i32;
    if flags & libc::MSG_TRUNC != 0 && call.args[2] <= call.fortified() { Next::Forward } else { (RECEIVE.run)(call) }
});

/// `fread(buffer, size, count)`; the fortified form has the buffer's size between them.
pub const RECEIVE_ITEMS: Behaviour = Behaviour::new(|call| {
    let first = 1 + usize::from(call.fortify_argument().is_some());
    let (size, bytes) = (call.args[first], call.args[first].checked_mul(call.args[first + 1]));
    let Some(bytes @ 1..) = bytes.filter(|_| call.args[0] != 0) else { return Next::Forward };
    // Counting bytes instead of items also tells how much of a last, partial item arrived.
    (call.args[first], call.args[first + 1]) = (1, bytes);
    Next::Return(match fill(0, bytes, Told::Count(1)).run(call) {
        Next::Return(received) => received / size,
        Next::Forward => call.real() / size,
    })
});

/// `fgets(buffer, limit, stream)`, likewise.
pub const LINE: Behaviour = Behaviour::new(|call| {
    let first = 1 + usize::from(call.fortify_argument().is_some());
    let line = fill(0, call.bytes(call.count(first)), Told::Line(call.args[first + 1]));
    Fill { is_limit_enforced: false, ..line }.run(call)
});

/// `gets(buffer)`.
pub const UNLIMITED_TEXT: Behaviour =
    Behaviour::new(|call| Fill { is_limit_enforced: false, ..fill(0, usize::MAX, Told::TextIfReturned) }.run(call));
/// `getcwd(buffer, limit)`.
pub const RETURNED_TEXT: Behaviour = Behaviour::new(|call| fill(0, call.args[1], Told::TextIfReturned).run(call));
/// `strerror_r(number, buffer, limit)`.
pub const SECOND_RETURNED_TEXT: Behaviour =
    Behaviour::new(|call| fill(1, call.args[2], Told::TextIfReturned).run(call));
/// `inet_ntop(family, address, buffer, limit)`.
pub const ADDRESS_TEXT: Behaviour =
    Behaviour::new(|call| fill(2, call.args[3] as u32 as usize, Told::TextIfReturned).run(call));
/// `ctime_r(time, buffer)`.
pub const TIME_TEXT: Behaviour = Behaviour::new(|call| fill(1, 26, Told::TextIfReturned).run(call));
/// `gethostname(buffer, limit)`.
pub const NAME: Behaviour = Behaviour::new(|call| fill(0, call.args[1], Told::TextIfZero).run(call));
/// `ttyname_r(descriptor, buffer, limit)`.
pub const SECOND_NAME: Behaviour = Behaviour::new(|call| fill(1, call.args[2], Told::TextIfZero).run(call));
/// `confstr(name, buffer, limit)`.
pub const SETTING: Behaviour = Behaviour::new(|call| fill(1, call.args[2], Told::TextIfNonzero).run(call));
/// `strftime(buffer, limit, format)`.
pub const FORMATTED: Behaviour = Behaviour::new(|call| {
    reads::string(call, 2);
    fill(0, call.bytes(call.args[1]), Told::NonzeroLength).run(call)
});
/// `getrandom(buffer, limit)`.
pub const RANDOM: Behaviour = Behaviour::new(|call| fill(0, call.args[1], Told::Count(1)).run(call));
/// `strxfrm(buffer, source, limit)`.
pub const TRANSFORMED: Behaviour = Behaviour::new(|call| {
    reads::string(call, 1);
    fill(0, call.bytes(call.args[2]), Told::Length).run(call)
});

/// `inet_pton(family, text, buffer)`.
pub const ADDRESS: Behaviour = Behaviour::new(|call| {
    let size = if call.args[0] as i32 == libc::AF_INET6 { 16 } else { 4 };
    Fill { is_int: true, ..fill(2, size, Told::Count(size)) }.run(call)
});

/// `getgroups(limit, buffer)`.
pub const GROUPS: Behaviour = Behaviour::new(|call| {
    let element = size_of::<libc::gid_t>();
    Fill { is_int: true, ..fill(1, call.count(0) * element, Told::Count(element)) }.run(call)
});

/// `fstat(descriptor, buffer)`.
pub const STATUS: Behaviour = Behaviour::new(|call| fill(1, size_of::<libc::stat>(), Told::AllIfZero).run(call));
/// `pipe(buffer)`.
pub const PIPE: Behaviour = Behaviour::new(|call| fill(0, size_of::<[i32; 2]>(), Told::AllIfZero).run(call));
/// `localtime_r(time, buffer)`.
pub const CALENDAR_TIME: Behaviour =
    Behaviour::new(|call| fill(1, size_of::<libc::tm>(), Told::AllIfReturned).run(call));

/// `epoll_wait(descriptor, buffer, limit)`.
pub const READY_EVENTS: Behaviour = Behaviour::new(|call| {
    let element = size_of::<libc::epoll_event>();
    Fill { is_int: true, ..fill(1, call.count(2) * element, Told::Count(element)) }.run(call)
});

fn after_path(call: &mut Invocation, path: usize, fill: Fill) -> Next {
    call.check(|checker| paths::path(call, checker, call.args[path]));
    fill.run(call)
}

/// `stat(path, buffer)` and its relatives, by the places of those two.
pub const fn status<const PATH: usize, const BUFFER: usize>() -> Behaviour {
    Behaviour::new(|call| after_path(call, PATH, fill(BUFFER, size_of::<libc::stat>(), Told::AllIfZero)))
}

pub const LINK_TARGET: Behaviour = Behaviour::new(|call| after_path(call, 0, fill(1, call.args[2], Told::Count(1))));
pub const LINK_TARGET_AT: Behaviour = Behaviour::new(|call| after_path(call, 1, fill(2, call.args[3], Told::Count(1))));
pub const REAL_PATH: Behaviour =
    Behaviour::new(|call| after_path(call, 0, fill(1, libc::PATH_MAX as usize, Told::TextIfReturned)));
