//! Conversions between multibyte and wide characters.

use cutrace_format::finding::Access::Read;

use super::filling::{Fill, Told, fill};
use crate::check::access::Touch;
use crate::hooks::row::WIDE;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::loader::symbols::real;

/// No multibyte character is longer.
pub(super) const LONGEST_CHARACTER: usize = 6;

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
