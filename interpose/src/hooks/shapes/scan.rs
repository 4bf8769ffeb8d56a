//! The scanf family: every destination that the call assigns.

use cutrace_format::finding::Access::{Read, Write};

use super::conversions::LONGEST_CHARACTER;
use super::format_string::{self, Scanned};
use super::landing::Landing;
use crate::arch::variadic::Class;
use crate::check::access::{Checker, Text, Touch};
use crate::hooks::boundary::relatives::{self, Dialect, Input};
use crate::hooks::boundary::{Invocation, List, Next, Pointer};
use crate::sys;

const MOST_ARGUMENTS: usize = 4096;

/// Where one conversion stores its result.
struct Destination<'a> {
    /// Its place among the arguments.
    index: usize,
    scanned: Scanned,
    /// The most bytes that it may get.
    limit: usize,
    landing: Landing<'a>,
}

fn dialect_of(call: &Invocation) -> Dialect {
    match call.hook().real.name().to_bytes() {
        symbol if symbol.starts_with(b"__isoc23_") => Dialect::C23,
        symbol if symbol.starts_with(b"__isoc99_") => Dialect::C99,
        _ => Dialect::Gnu,
    }
}

/// No text is longer than the string that it is taken from.
fn limit_of(scanned: Scanned, format: Text, source: Option<Text>) -> usize {
    match scanned {
        Scanned::Fixed(bytes) | Scanned::Characters(bytes) | Scanned::Count(bytes) => bytes,
        Scanned::Text { unit, width } => {
            let characters = width.unwrap_or(usize::MAX).min(source.map_or(usize::MAX, |source| source.units - 1));
            let each = if unit < format.unit { LONGEST_CHARACTER } else { unit };
            characters.saturating_mul(each).saturating_add(unit)
        }
    }
}

impl<'a> Destination<'a> {
    fn prepare(checker: &mut Checker, index: usize, scanned: Scanned, pointer: Pointer<'a>, limit: usize) -> Self {
        let landing = match scanned {
            Scanned::Characters(_) | Scanned::Count(_) => Landing::prepare_untold(checker, pointer, limit),
            _ => Landing::prepare(checker, pointer, limit, usize::MAX),
        };
        Self { index, scanned, limit, landing }
    }

    /// Judges what the call has stored, and hands it to the program.
    fn settle(&self, call: &Invocation, format: Text) {
        let (landing, target) = (&self.landing, self.landing.target());
        let (text, told) = match self.scanned {
            Scanned::Text { unit, .. } => {
                let units = relatives::length(unit, target, usize::MAX) + 1;
                (Some(Text { address: target.address(), unit, units }), units * unit)
            }
            Scanned::Characters(_) if landing.is_diverted() => (None, 1),
            _ => (None, self.limit),
        };
        let length = landing.written(told);
        let touch = Touch { text, format: Some(format), ..Touch::new(Write, length) };
        let delivered = call.check(|checker| landing.judge(checker, touch)).unwrap_or(length);
        landing.deliver(length, delivered, text.map(|text| text.unit));
    }
}

pub fn scan(call: &Invocation, input: Input, format: Pointer, mut list: List) -> Next {
    if format.is_null() {
        return Next::Forward;
    }
    let (dialect, format_text) = (dialect_of(call), call.whole_text(format));
    let source = if let Input::String(source) = input { Some(call.whole_text(source)) } else { None };
    let characters = call.characters(format).take(format_text.units - 1);
    let conversions = format_string::parse_scanf(characters, dialect == Dialect::Gnu);
    let Some(conversions) = conversions.filter(|all| all.iter().all(|(index, _)| *index < MOST_ARGUMENTS)) else {
        return Next::Forward;
    };

    let count = conversions.iter().map(|(index, _)| index + 1).max().unwrap_or(0);
    let given: Vec<_> = (0..count).map(|_| list.take(Class::Integer)).collect();
    let prepared = call.check(|checker| {
        for text in source.into_iter().chain([format_text]) {
            checker.read(text.address, &Touch::of_text(Read, text));
        }
        let prepare = |&(index, scanned): &(usize, Scanned)| {
            Destination::prepare(checker, index, scanned, given[index], limit_of(scanned, format_text, source))
        };
        conversions.iter().map(prepare).collect::<Vec<_>>()
    });
    let Some(destinations) = prepared else { return Next::Forward };
    let mut targets = given;
    for destination in &destinations {
        targets[destination.index] = destination.landing.target();
    }

    let result = relatives::scan(dialect, call.unit(), input, format, List::of(&targets));
    let (errno, mut assigned) = (sys::errno(), 0..result.max(0));
    for destination in &destinations {
        let was_stored = match destination.scanned {
            // The result does not count `%n`. One that would not fit has been diverted, and shows there if it was reached.
            Scanned::Count(_) => destination.landing.written(0) != 0,
            _ => assigned.next().is_some(),
        };
        if was_stored {
            destination.settle(call, format_text);
        }
    }
    sys::set_errno(errno);
    Next::Return(result as usize)
}
