//! Conversions between multibyte and wide characters.
//!
//! A conversion stops short of its limit without a terminator when the next character does not fit, or the
//! source's own limit is reached. So a terminator counts only if it is there.

use cutrace_format::finding::Access::Read;

use super::filling::{Fill, Told};
use crate::check::access::Touch;
use crate::hooks::boundary::{Argument, Invocation, Next, Pointer, relatives};
use crate::hooks::row::WIDE;

/// No multibyte character is longer.
pub(super) const LONGEST_CHARACTER: usize = 6;

/// How far the source is read depends on the locale. Its start shows whether it has been freed.
fn read_start(call: &Invocation, buffer: Pointer, source: Pointer, limit: usize) {
    if buffer.is_null() || limit != 0 {
        call.check(|checker| checker.read(source.address(), &Touch::new(Read, 1)));
    }
}

/// `reached_end` says whether a call that gave this count has converted the source's terminator too.
fn convert(call: &Invocation, buffer: Argument<Pointer>, limit: usize, reached_end: impl Fn(usize) -> bool) -> Next {
    let mut has_terminator = false;
    let next = Fill::new(buffer, call.bytes(limit), Told::Count(call.unit())).run_with(call, |real| {
        let count = real.run();
        has_terminator = count as isize >= 0 && reached_end(count);
        count.wrapping_add(has_terminator.into())
    });
    let Next::Return(count @ 1..) = next else { return next };
    if has_terminator {
        // It may have been clamped off.
        buffer.offset(call.bytes(count - 1)).fill(0, call.unit());
    }
    Next::Return(count - usize::from(has_terminator))
}

pub fn string(call: &Invocation, buffer: Argument<Pointer>, source: Pointer, limit: usize) -> Next {
    read_start(call, *buffer, source, limit);
    let is_whole = |count| call.unit() == WIDE || relatives::wcstombs(Pointer::default(), source, 0) == count;
    convert(call, buffer, limit, |count| count < limit && (count + LONGEST_CHARACTER < limit || is_whole(count)))
}

/// `position` points to the source, and the call advances it.
pub fn restartably(call: &Invocation, buffer: Argument<Pointer>, position: Pointer, limit: usize) -> Next {
    read_start(call, *buffer, position.load(), limit);
    part(call, buffer, position, limit)
}

/// The same with a limit on the source, so that perhaps none of it is read.
pub fn part(call: &Invocation, buffer: Argument<Pointer>, position: Pointer, limit: usize) -> Next {
    convert(call, buffer, limit, |_| position.load::<Pointer>().is_null())
}

pub fn character(call: &Invocation, buffer: Argument<Pointer>) -> Next {
    Fill::new(buffer, relatives::__ctype_get_mb_cur_max(), Told::IntCount(1)).run(call)
}

pub fn character_restartably(call: &Invocation, buffer: Argument<Pointer>) -> Next {
    Fill::new(buffer, relatives::__ctype_get_mb_cur_max(), Told::Count(1)).with_lenient_limit().run(call)
}
