//! Calls that fill a caller's buffer with as much as they have, up to a limit.

use cutrace_format::finding::Access::Write;

use super::landing::Landing;
use super::{paths, reads};
use crate::check::access::{self, Touch};
use crate::hooks::row::WIDE;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::loader::symbols::real;
use crate::sys;

/// How the result tells what was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Told {
    /// It counts elements of this many bytes, or is negative.
    Count(usize),
    /// It counts characters, after which comes a terminator if the limit has room. Negative is an error.
    Length,
    /// The same, where 0 also means that the content is unspecified.
    NonzeroLength,
    /// The buffer holds a string if the result is its address,
    TextIfReturned,
    /// if the `int` result is 0,
    TextIfZero,
    /// or if it is not 0.
    TextIfNonzero,
    /// It holds a line from this stream, which may have zeros in it, if the result is its address.
    Line(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Fill {
    pub(super) buffer: usize,
    /// In bytes.
    pub(super) limit: usize,
    pub(super) told: Told,
    /// The fortified form aborts on the limit alone.
    pub(super) is_limit_enforced: bool,
    /// The result is an `int`.
    pub(super) is_int: bool,
}

pub(super) const fn fill(buffer: usize, limit: usize, told: Told) -> Fill {
    Fill { buffer, limit, told, is_limit_enforced: true, is_int: false }
}

impl Fill {
    /// A line ends at a newline, at the limit, or where the stream does. Only the last cannot be told from a zero in it.
    fn line_length(&self, call: &Invocation, target: usize, stream: usize) -> usize {
        let most = (self.limit / call.unit()).saturating_sub(1);
        let is_newline = |index: usize| call.character(call.unit(), target, index) == u32::from(b'\n');
        let has_stopped = || {
            [real!(c"feof_unlocked"), real!(c"ferror_unlocked")]
                .into_iter()
                .any(|ask| call.call(ask, [stream]) as i32 != 0)
        };
        let length = call.length(target, most);
        if length == most || length.checked_sub(1).is_some_and(is_newline) || has_stopped() {
            return length;
        }
        (length..most).find(|index| is_newline(*index)).map_or(most, |newline| newline + 1)
    }

    fn written(&self, call: &Invocation, target: usize, result: isize) -> usize {
        let text = || call.bytes(call.length(target, self.limit / call.unit()).saturating_add(1));
        let written = match self.told {
            Told::Count(element) if result > 0 => (result as usize).saturating_mul(element),
            Told::Length if result >= 0 => call.bytes(result as usize + 1),
            Told::NonzeroLength if result > 0 => call.bytes(result as usize + 1),
            Told::TextIfReturned if result as usize == target => text(),
            Told::Line(stream) if result as usize == target => call.bytes(self.line_length(call, target, stream) + 1),
            Told::TextIfZero if result as i32 == 0 => text(),
            Told::TextIfNonzero if result != 0 => text(),
            _ => 0,
        };
        written.min(self.limit)
    }

    pub(super) fn run(self, call: &mut Invocation) -> Next {
        self.run_with(call, Invocation::real)
    }

    pub(super) fn run_with(self, call: &mut Invocation, real: impl FnOnce(&Invocation) -> usize) -> Next {
        let address = call.args[self.buffer];
        let landing = (address != 0)
            .then(|| call.check(|checker| Landing::prepare(checker, address, self.limit, call.fortified())))
            .flatten();
        let Some(landing) = landing else { return Next::Forward };
        call.args[self.buffer] = landing.target();
        if let Some(argument) = call.fortify_argument().filter(|_| landing.is_diverted()) {
            call.args[argument] = usize::MAX / WIDE;
        }
        let result = real(call);
        let (errno, signed) = (sys::errno(), if self.is_int { result as i32 as isize } else { result as isize });
        let told = self.written(call, landing.target(), signed);
        let written = landing.written(told);
        let is_text = !matches!(self.told, Told::Count(_));
        let touch = Touch {
            text: is_text.then(|| call.text(landing.target(), written / call.unit())),
            limit: (self.limit != usize::MAX).then_some(self.limit),
            is_limit_enforced: self.is_limit_enforced,
            ..Touch::new(Write, written)
        };
        let judged = call.check(|checker| {
            checker.context.events.expect_delay();
            landing.judge(checker, touch)
        });
        let delivered = judged.unwrap_or(written);
        landing.deliver(call, written, delivered, is_text.then_some(call.unit()));
        sys::set_errno(errno);
        Next::Return(match self.told {
            Told::TextIfReturned | Told::Line(_) if result == landing.target() => address,
            Told::Count(element) if delivered < told => delivered / element,
            Told::Length | Told::NonzeroLength if delivered < told => (delivered / call.unit()).saturating_sub(1),
            _ => result,
        })
    }
}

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

fn after_path(call: &mut Invocation, path: usize, fill: Fill) -> Next {
    call.check(|checker| paths::path(call, checker, call.args[path]));
    fill.run(call)
}

pub const LINK_TARGET: Behaviour = Behaviour::new(|call| after_path(call, 0, fill(1, call.args[2], Told::Count(1))));
pub const LINK_TARGET_AT: Behaviour = Behaviour::new(|call| after_path(call, 1, fill(2, call.args[3], Told::Count(1))));
pub const REAL_PATH: Behaviour =
    Behaviour::new(|call| after_path(call, 0, fill(1, libc::PATH_MAX as usize, Told::TextIfReturned)));
