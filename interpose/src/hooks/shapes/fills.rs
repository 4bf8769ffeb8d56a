//! Calls that fill a caller's buffer with as much as they have, up to a limit.

use cutrace_format::finding::Access::{Read, Write};

use super::landing::Landing;
use super::reads;
use crate::check::access::{self, Touch};
use crate::hooks::row::WIDE;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::loader::symbols::real;
use crate::sys;

/// No multibyte character is longer.
const LONGEST_CHARACTER: usize = 6;

/// How the result tells what was written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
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
}

#[derive(Clone, Copy)]
struct Fill {
    buffer: usize,
    /// In bytes.
    limit: usize,
    told: Told,
    /// The fortified form aborts on the limit alone.
    is_limit_enforced: bool,
    /// The result is an `int`.
    is_int: bool,
}

const fn fill(buffer: usize, limit: usize, told: Told) -> Fill {
    Fill { buffer, limit, told, is_limit_enforced: true, is_int: false }
}

impl Fill {
    fn written(&self, call: &Invocation, target: usize, result: isize) -> usize {
        let text = || call.bytes(call.length(target, self.limit / call.unit()).saturating_add(1));
        let written = match self.told {
            Told::Count(element) if result > 0 => (result as usize).saturating_mul(element),
            Told::Length if result >= 0 => call.bytes(result as usize + 1),
            Told::NonzeroLength if result > 0 => call.bytes(result as usize + 1),
            Told::TextIfReturned if result as usize == target => text(),
            Told::TextIfZero if result as i32 == 0 => text(),
            Told::TextIfNonzero if result != 0 => text(),
            _ => 0,
        };
        written.min(self.limit)
    }

    fn run(self, call: &mut Invocation) -> Next {
        self.run_with(call, Invocation::real)
    }

    fn run_with(self, call: &mut Invocation, real: impl FnOnce(&Invocation) -> usize) -> Next {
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
            Told::TextIfReturned if result == landing.target() => address,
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

/// `fgets(buffer, limit)`, likewise.
pub const LINE: Behaviour = Behaviour::new(|call| {
    let limit = call.bytes(call.count(1 + usize::from(call.fortify_argument().is_some())));
    Fill { is_limit_enforced: false, ..fill(0, limit, Told::TextIfReturned) }.run(call)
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
    call.check(|checker| reads::path(call, checker, call.args[path]));
    fill.run(call)
}

pub const LINK_TARGET: Behaviour = Behaviour::new(|call| after_path(call, 0, fill(1, call.args[2], Told::Count(1))));
pub const LINK_TARGET_AT: Behaviour = Behaviour::new(|call| after_path(call, 1, fill(2, call.args[3], Told::Count(1))));
pub const REAL_PATH: Behaviour =
    Behaviour::new(|call| after_path(call, 0, fill(1, libc::PATH_MAX as usize, Told::TextIfReturned)));

/// A conversion stops short of its limit without a terminator when the next character does not fit, or
/// the source's own limit is reached. So a terminator counts only if it is there.
fn convert(call: &mut Invocation, limit: usize, restarts: bool) -> Next {
    let (buffer, source, most) = (call.args[0], call.args[1], call.args[limit]);
    // How far the source is read depends on the locale. Its start shows whether it has been freed.
    let start = if restarts { call.word_at(source) } else { source };
    if limit == 2 && (buffer == 0 || most != 0) {
        call.check(|checker| checker.read(start, &Touch::new(Read, 1)));
    }
    let fill = fill(0, call.bytes(most), Told::Count(call.unit()));
    let is_whole =
        |call: &Invocation, count: usize| call.unit() == WIDE || call.call(real!(c"wcstombs"), [0, source, 0]) == count;
    let reached_end = |call: &Invocation, count: usize| {
        if restarts {
            call.word_at(source) == 0
        } else {
            count < most && (count + LONGEST_CHARACTER < most || is_whole(call, count))
        }
    };
    let mut has_terminator = false;
    let next = fill.run_with(call, |call| {
        let count = call.real();
        has_terminator = count as isize >= 0 && reached_end(call, count);
        count.wrapping_add(has_terminator.into())
    });
    let Next::Return(count @ 1..) = next else { return next };
    if has_terminator {
        // It may have been clamped off.
        call.zero(buffer + call.bytes(count - 1), call.unit());
    }
    Next::Return(count - usize::from(has_terminator))
}

/// `mbstowcs(buffer, source, limit)`, and `wcstombs`.
pub const CONVERT: Behaviour = Behaviour::new(|call| convert(call, 2, false));
/// `mbsrtowcs(buffer, &source, limit)`.
pub const CONVERT_RESTARTABLY: Behaviour = Behaviour::new(|call| convert(call, 2, true));
/// `mbsnrtowcs(buffer, &source, source_limit, limit)`.
pub const CONVERT_PART: Behaviour = Behaviour::new(|call| convert(call, 3, true));

fn longest_character(call: &Invocation) -> usize {
    call.call(real!(c"__ctype_get_mb_cur_max"), [])
}

/// `wctomb(buffer, character)`.
pub const CHARACTER: Behaviour =
    Behaviour::new(|call| Fill { is_int: true, ..fill(0, longest_character(call), Told::Count(1)) }.run(call));
/// `wcrtomb(buffer, character, state)`.
pub const CHARACTER_RESTARTABLY: Behaviour = Behaviour::new(|call| {
    Fill { is_limit_enforced: false, ..fill(0, longest_character(call), Told::Count(1)) }.run(call)
});
