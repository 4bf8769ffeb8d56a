//! The printf family: the strings that it reads, and the buffer that it fills.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};

use super::format_string::{self, Amount, Printed, Printf};
use super::landing::Landing;
use crate::arch::variadic::Class;
use crate::check::access::{self, Checker, Text, Touch};
use crate::hooks::boundary::relatives::{self, Printer};
use crate::hooks::boundary::{Invocation, List, Next, Pointer};
use crate::sys;

/// Arguments past this many go unchecked.
const MOST_ARGUMENTS: usize = 1024;
const SAMPLE_BYTES: usize = 256;

/// The program has given one of printf's own conversions another meaning.
static IS_REDEFINED: AtomicBool = AtomicBool::new(false);
/// It has added anything to them.
static IS_EXTENDED: AtomicBool = AtomicBool::new(false);

/// A range that the call reads or writes through one of its arguments.
struct Pointed {
    address: usize,
    touch: Touch,
}

struct Format<'a> {
    text: Text,
    printer: Printer<'a>,
    pointed: Vec<Pointed>,
}

/// The arguments by index, as far as the format accounts for every argument before them.
fn arguments<'a>(mut list: List<'a>, uses: &[(usize, Printed)]) -> Vec<Pointer<'a>> {
    let class_of = |index| match uses.iter().find(|(used, _)| *used == index)? {
        (_, Printed::Value(class)) => Some(*class),
        _ => Some(Class::Integer),
    };
    (0..MOST_ARGUMENTS).map_while(class_of).map(|class| list.take(class)).collect()
}

/// What a conversion touches through the argument at `index`, where that is known.
fn pointed(format: Text, arguments: &[Pointer], index: usize, printed: Printed) -> Option<Pointed> {
    let pointer = arguments.get(index)?.non_null()?;
    let address = pointer.address();
    let touch = match printed {
        Printed::Value(_) => return None,
        Printed::Count(length) => Touch::new(Write, length),
        Printed::String { unit, precision } => {
            let most = match precision {
                None => usize::MAX,
                Some(Amount::Given(most)) => most,
                // A negative one is none.
                Some(Amount::Argument(index)) => {
                    (arguments.get(index)?.address() as i32).try_into().unwrap_or(usize::MAX)
                }
            };
            // Between narrow and wide, a precision counts the output's characters and not the string's.
            if unit != format.unit && most != usize::MAX {
                return None;
            }
            let units = most.min(relatives::length(unit, pointer, most).saturating_add(1));
            Touch { text: Some(Text { address, unit, units }), ..Touch::new(Read, units * unit) }
        }
    };
    Some(Pointed { address, touch: Touch { format: Some(format), ..touch } })
}

impl<'a> Format<'a> {
    fn parse(call: &Invocation, format: Pointer<'a>, list: List<'a>) -> Option<Self> {
        let text = call.whole_text(format.non_null()?);
        let (mut uses, mut has_pointers) = (Vec::new(), false);
        let libc = Printf { is_at_least: relatives::is_libc_at_least, uses_second_parser: IS_EXTENDED.load(Relaxed) };
        format_string::parse_printf(call.characters(format).take(text.units - 1), libc, |index, printed| {
            has_pointers |= !matches!(printed, Printed::Value(_));
            uses.push((index, printed));
        });
        let arguments = if has_pointers && !IS_REDEFINED.load(Relaxed) { arguments(list, &uses) } else { Vec::new() };
        let pointed = uses.iter().filter_map(|&(index, printed)| pointed(text, &arguments, index, printed)).collect();
        let fortified = call.flag().map(|flag| (flag, call.fortified()));
        Some(Self { text, printer: Printer { unit: call.unit(), format, list, fortified }, pointed })
    }

    fn check(&self, checker: &mut Checker) {
        checker.read(self.text.address, &Touch::of_text(Read, self.text));
        for Pointed { address, touch } in &self.pointed {
            let operation = if touch.access == Read { Operation::Read } else { Operation::Write };
            checker.fitting(*address, touch);
            checker.log(operation, [*address, 0, touch.length]);
        }
    }

    /// The string that the call prints from its own destination.
    fn source_at(&self, to: Pointer) -> Option<&Pointed> {
        self.pointed.iter().find(|Pointed { address, touch }| {
            touch.access == Read && (*address..address + touch.length).contains(&to.address())
        })
    }

    fn output(&self, text: Text, limit: Option<usize>) -> Touch {
        Touch {
            format: Some(self.text),
            limit: limit.map(|limit| limit.saturating_mul(text.unit)),
            is_limit_enforced: true,
            can_clamp: true,
            ..Touch::of_text(Write, text)
        }
    }
}

/// For calls whose output goes to a stream, a descriptor or a new block.
pub fn elsewhere(call: &Invocation, format: Pointer, list: List) -> Next {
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
pub fn into_buffer(call: &Invocation, to: Pointer, limit: Option<usize>, format: Pointer, list: List) -> Next {
    let Some(format) = Format::parse(call, format, list) else { return Next::Forward };
    let located = call.check(|checker| {
        format.check(checker);
        checker.locate(to.address(), call.fortified())
    });
    let Some(buffer) = located else { return Next::Forward };
    let (errno, room, most) = (sys::errno(), buffer.usable(), limit.unwrap_or(usize::MAX));
    // `sprintf(text, "%s more", text)` works by chance, and would not if it were cut off or made twice.
    let reread = format.source_at(to).filter(|_| most != 0);
    let result = match reread {
        Some(_) => format.printer.print_to_slice(&mut []),
        None if most <= room => format.printer.print(to, limit),
        None => format.printer.print(to, Some(room)),
    };
    let length = if result < 0 { 0 } else { most.min(result as usize + 1) };
    let strays = length > room;

    let mut touch = format.output(call.text(to, length), limit);
    let mut sample = Vec::new();
    if strays {
        // The report shows the start of the whole text, not just what fitted.
        sample.resize(length.min(SAMPLE_BYTES), 0);
        sys::set_errno(errno);
        format.printer.print_to_slice(&mut sample);
        touch.text = Some(Text { address: sample.as_ptr() as usize, unit: 1, units: sample.len() });
    }
    call.check(|checker| {
        checker.judge(&buffer, &touch);
        if let Some(source) = reread.filter(|_| !strays) {
            checker.report_overlap(to.address(), source.address, source.touch.length, source.touch.text);
        }
        checker.log(Operation::Write, [to.address(), 0, length]);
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
        format.printer.print_to_slice(&mut whole);
        to.copy_from_slice(&whole);
    }
    Next::Return(if limit.is_some() { result as usize } else { room.saturating_sub(1) })
}

/// `swprintf` does not say how long a text that it cut off would have been.
pub fn into_wide_buffer(call: &Invocation, to: Pointer, limit: usize, format: Pointer, list: List) -> Next {
    let Some(format) = Format::parse(call, format, list) else { return Next::Forward };
    let prepared = call.check(|checker| {
        format.check(checker);
        Landing::prepare(checker, to, call.bytes(limit), call.fortified())
    });
    let Some(landing) = prepared else { return Next::Forward };
    let result = format.printer.print(landing.target(), Some(limit));
    let units = match usize::try_from(result) {
        Ok(length) => length + 1,
        Err(_) => limit.min(call.length(landing.target(), limit.saturating_sub(1)) + 1),
    };
    let touch = format.output(call.text(landing.target(), units), Some(limit));
    let delivered = call.check(|checker| landing.judge(checker, touch)).unwrap_or(touch.length);
    landing.deliver(touch.length, delivered, Some(call.unit()));
    Next::Return(if delivered < touch.length { usize::MAX } else { result as usize })
}

pub fn register_extension(_: &Invocation) -> Next {
    IS_EXTENDED.store(true, Relaxed);
    Next::Forward
}

pub fn register_conversion(call: &Invocation, conversion: u8) -> Next {
    // libquadmath redefines the floating-point ones, but only behind a modifier that ends the parse.
    IS_REDEFINED.fetch_or(b"diouxXcCpsSn".contains(&conversion), Relaxed);
    register_extension(call)
}
