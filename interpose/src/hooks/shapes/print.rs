//! The printf family: the strings that it reads, and the buffer that it fills.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};

use super::format_string::{self, Amount, Printed};
use super::landing::Landing;
use crate::arch::variadic::{Class, VaList};
use crate::check::access::{self, Checker, Text, Touch};
use crate::hooks::invocation::List;
use crate::hooks::{Behaviour, Invocation, Next};
use crate::loader::symbols::real;
use crate::sys;

/// Arguments past this many go unchecked.
const MOST_ARGUMENTS: usize = 1024;

/// The program has given one of printf's own conversions another meaning.
static IS_REDEFINED: AtomicBool = AtomicBool::new(false);

/// A range that the call reads or writes through one of its arguments.
struct Pointed {
    address: usize,
    touch: Touch,
}

struct Format {
    text: Text,
    list: VaList,
    pointed: Vec<Pointed>,
}

/// The integer arguments by index, as far as the format accounts for every argument before them.
fn integers(call: &Invocation, mut list: VaList, uses: &[(usize, Printed)]) -> Vec<usize> {
    let class_of = |index| {
        uses.iter()
            .find(|(used, _)| *used == index)
            .map(|(_, printed)| if let Printed::Value(class) = printed { *class } else { Class::Integer })
    };
    (0..MOST_ARGUMENTS).map_while(class_of).map(|class| call.word_at(list.advance(class))).collect()
}

impl Format {
    fn parse(call: &Invocation, index: usize, list: List) -> Option<Self> {
        let address = Some(call.args[index]).filter(|address| *address != 0)?;
        let (text, list) = (call.text(address, call.length(address, usize::MAX) + 1), call.list(index, list));
        let (mut uses, mut has_pointers) = (Vec::new(), false);
        format_string::parse_printf(
            (0..text.units - 1).map(|index| call.character(text.unit, address, index)),
            |index, printed| {
                has_pointers |= !matches!(printed, Printed::Value(_));
                uses.push((index, printed));
            },
        );
        let values = if has_pointers && !IS_REDEFINED.load(Relaxed) { integers(call, list, &uses) } else { Vec::new() };
        let pointed = |(index, printed): &(usize, Printed)| {
            let address = *values.get(*index).filter(|address| **address != 0)?;
            let touch = match *printed {
                Printed::Value(_) => return None,
                Printed::Count(length) => Touch::new(Write, length),
                Printed::String { unit, precision } => {
                    let most = match precision {
                        None => usize::MAX,
                        Some(Amount::Given(most)) => most,
                        Some(Amount::Argument(index)) => {
                            usize::try_from(*values.get(index)? as i32).unwrap_or(usize::MAX)
                        }
                    };
                    // Between narrow and wide, a precision counts the output's characters and not the string's.
                    let units = (unit == text.unit || most == usize::MAX)
                        .then(|| most.min(call.length_in(unit, address, most).saturating_add(1)))?;
                    Touch { text: Some(Text { address, unit, units }), ..Touch::new(Read, units * unit) }
                }
            };
            Some(Pointed { address, touch: Touch { format: Some(text), ..touch } })
        };
        Some(Self { text, list, pointed: uses.iter().filter_map(pointed).collect() })
    }

    fn check(&self, checker: &mut Checker) {
        checker.read(
            self.text.address,
            &Touch { text: Some(self.text), ..Touch::new(Read, self.text.units * self.text.unit) },
        );
        for Pointed { address, touch } in &self.pointed {
            checker.fitting(*address, touch);
            checker.log(
                if touch.access == Read { Operation::Read } else { Operation::Write },
                [*address, 0, touch.length],
            );
        }
    }

    /// Formats with `vsnprintf`, or `vsprintf` if there is no limit, in the form that the program used.
    fn write(&self, call: &Invocation, to: usize, limit: Option<usize>) -> isize {
        let (mut list, format) = (self.list, self.text.address);
        let (list, flag) = (&raw mut list as usize, call.fortify_argument().map(|size| call.args[size - 1]));
        let result = match (call.unit(), limit, flag) {
            (1, None, None) => call.call(real!(c"vsprintf"), [to, format, list]),
            (1, None, Some(flag)) => call.call(real!(c"__vsprintf_chk"), [to, flag, call.fortified(), format, list]),
            (1, Some(limit), None) => call.call(real!(c"vsnprintf"), [to, limit, format, list]),
            (1, Some(limit), Some(flag)) => {
                call.call(real!(c"__vsnprintf_chk"), [to, limit, flag, usize::MAX, format, list])
            }
            (_, limit, None) => call.call(real!(c"vswprintf"), [to, limit.unwrap_or(0), format, list]),
            (_, limit, Some(flag)) => {
                call.call(real!(c"__vswprintf_chk"), [to, limit.unwrap_or(0), flag, usize::MAX, format, list])
            }
        };
        result as i32 as isize
    }

    fn output(&self, text: Text, limit: Option<usize>) -> Touch {
        let limit = limit.map(|limit| limit.saturating_mul(text.unit));
        Touch {
            text: Some(text),
            format: Some(self.text),
            limit,
            is_limit_enforced: true,
            can_clamp: true,
            ..Touch::new(Write, text.units * text.unit)
        }
    }
}

/// For calls whose output goes to a stream, a descriptor or a new block.
fn print(call: &Invocation, format: usize, list: List) -> Next {
    if let Some(format) = Format::parse(call, format, list) {
        call.check(|checker| {
            checker.context.events.expect_delay();
            format.check(checker);
        });
    }
    Next::Forward
}

/// The size is known only once the text is made. So it is first made within the room that the buffer has,
/// which is all that a correct call needs.
fn print_into(call: &Invocation, limit: Option<usize>, list: List) -> Next {
    let (to, most) = (call.args[0], limit.unwrap_or(usize::MAX));
    let format_index = call.fortify_argument().map_or(1 + usize::from(limit.is_some()), |size| size + 1);
    let Some(format) = Format::parse(call, format_index, list) else { return Next::Forward };
    let Some(buffer) = call.check(|checker| {
        format.check(checker);
        checker.locate(to, call.fortified())
    }) else {
        return Next::Forward;
    };
    let (errno, room) = (sys::errno(), buffer.usable());
    // `sprintf(text, "%s more", text)` works by chance, and would not if it were cut off or made twice.
    let reread = format.pointed.iter().find(|source| {
        source.touch.access == Read && most != 0 && (source.address..source.address + source.touch.length).contains(&to)
    });
    let result = match reread {
        Some(_) => format.write(call, 0, Some(0)),
        None if most <= room => format.write(call, to, limit),
        None => format.write(call, to, Some(room)),
    };
    let length = if result < 0 { 0 } else { most.min(result as usize + 1) };
    let strays = length > room;

    // The report shows the start of the whole text, not just what fitted.
    let mut sample = if strays { vec![0u8; length.min(256)] } else { Vec::new() };
    if strays {
        sys::set_errno(errno);
        format.write(call, sample.as_mut_ptr() as usize, Some(sample.len()));
    }
    let touch = format.output(call.text(to, length), limit);
    let touch =
        if strays { Touch { text: Some(call.text(sample.as_ptr() as usize, sample.len())), ..touch } } else { touch };
    call.check(|checker| {
        checker.judge(&buffer, &touch);
        if let Some(source) = reread.filter(|_| !strays) {
            checker.report_overlap(to, source.address, source.touch.length, source.touch.text);
        }
        checker.log(Operation::Write, [to, 0, length]);
    });
    if reread.is_none() && !strays {
        return Next::Return(result as usize);
    }
    sys::set_errno(errno);
    if !access::clamps() || most <= room || !strays && most == usize::MAX {
        return Next::Forward;
    }
    if reread.is_some() {
        let mut whole = vec![0u8; room.min(length)];
        format.write(call, whole.as_mut_ptr() as usize, Some(whole.len()));
        call.copy(to, whole.as_ptr() as usize, whole.len());
    }
    Next::Return(if limit.is_some() { result as usize } else { room.saturating_sub(1) })
}

/// `swprintf` does not say how long a text that it cut off would have been.
fn print_wide_into(call: &Invocation, list: List) -> Next {
    let [to, limit, ..] = call.args;
    let Some(format) = Format::parse(call, call.fortify_argument().map_or(2, |size| size + 1), list) else {
        return Next::Forward;
    };
    let Some(landing) = call.check(|checker| {
        format.check(checker);
        Landing::prepare(checker, to, call.bytes(limit), call.fortified())
    }) else {
        return Next::Forward;
    };
    let result = format.write(call, landing.target(), Some(limit));
    let units = if result >= 0 {
        result as usize + 1
    } else {
        limit.min(call.length(landing.target(), limit.saturating_sub(1)) + 1)
    };
    let touch = format.output(call.text(landing.target(), units), Some(limit));
    let delivered = call.check(|checker| landing.judge(checker, touch)).unwrap_or(touch.length);
    landing.deliver(call, touch.length, delivered, Some(call.unit()));
    Next::Return(if delivered < touch.length { usize::MAX } else { result as usize })
}

/// The format is the argument with this index.
pub const fn printf<const FORMAT: usize>() -> Behaviour {
    Behaviour::new(|call| print(call, FORMAT, List::Inline))
}

pub const fn vprintf<const FORMAT: usize>() -> Behaviour {
    Behaviour::new(|call| print(call, FORMAT, List::Pointer))
}

pub const SPRINTF: Behaviour = Behaviour::new(|call| print_into(call, None, List::Inline));
pub const VSPRINTF: Behaviour = Behaviour::new(|call| print_into(call, None, List::Pointer));
pub const SNPRINTF: Behaviour = Behaviour::new(|call| print_into(call, Some(call.args[1]), List::Inline));
pub const VSNPRINTF: Behaviour = Behaviour::new(|call| print_into(call, Some(call.args[1]), List::Pointer));
pub const SWPRINTF: Behaviour = Behaviour::new(|call| print_wide_into(call, List::Inline)).wide();
pub const VSWPRINTF: Behaviour = Behaviour::new(|call| print_wide_into(call, List::Pointer)).wide();

pub const REGISTER_CONVERSION: Behaviour = Behaviour::new(|call| {
    // libquadmath redefines the floating-point ones, but only behind a modifier that ends the parse.
    IS_REDEFINED.fetch_or(b"diouxXcCpsSn".contains(&(call.args[0] as u8)), Relaxed);
    Next::Forward
});
