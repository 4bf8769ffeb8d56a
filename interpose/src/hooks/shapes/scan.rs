//! The scanf family: every destination that the call assigns.

use cutrace_format::finding::Access::{Read, Write};

use super::conversions::LONGEST_CHARACTER;
use super::format_string::{self, Scanned};
use super::landing::Landing;
use crate::arch::variadic::{Class, VaList};
use crate::check::access::{Text, Touch};
use crate::hooks::invocation::List;
use crate::hooks::{Invocation, Next};
use crate::loader::symbols::Real;
use crate::sys;

const MOST_ARGUMENTS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Stdin,
    Stream,
    String,
}

/// `with_list` is the family member that takes the same input and a `va_list`.
pub fn scan(call: &Invocation, input: Input, list: List, with_list: &Real) -> Next {
    let format_index = usize::from(input != Input::Stdin);
    let whole = |address: usize| call.text(address, call.length(address, usize::MAX) + 1);
    let Some(format) = Some(call.args[format_index]).filter(|address| *address != 0).map(whole) else {
        return Next::Forward;
    };
    let source = (input == Input::String).then(|| whole(call.args[0]));
    let characters = (0..format.units - 1).map(|index| call.character(format.unit, format.address, index));
    let conversions = format_string::parse_scanf(characters, !with_list.name().to_bytes().starts_with(b"__isoc"));
    let Some(conversions) = conversions.filter(|all| all.iter().all(|(index, _)| *index < MOST_ARGUMENTS)) else {
        return Next::Forward;
    };

    let mut given = call.list(format_index, list);
    let count = conversions.iter().map(|(index, _)| index + 1).max().unwrap_or(0);
    let mut pointers: Vec<_> = (0..count).map(|_| call.word_at(given.advance(Class::Integer))).collect();
    let limit = |scanned: Scanned| match scanned {
        Scanned::Fixed(bytes) | Scanned::Characters(bytes) | Scanned::Count(bytes) => bytes,
        Scanned::Text { unit, width } => {
            let characters = width.unwrap_or(usize::MAX).min(source.map_or(usize::MAX, |source| source.units - 1));
            let each = if unit < format.unit { LONGEST_CHARACTER } else { unit };
            characters.saturating_mul(each).saturating_add(unit)
        }
    };
    let prepared = call.check(|checker| {
        for text in source.into_iter().chain([format]) {
            checker.read(text.address, &Touch { text: Some(text), ..Touch::new(Read, text.units * text.unit) });
        }
        let landing = |&(index, scanned): &(usize, Scanned)| {
            let landing = match scanned {
                Scanned::Characters(bytes) | Scanned::Count(bytes) => {
                    Landing::prepare_untold(checker, pointers[index], bytes)
                }
                _ => Landing::prepare(checker, pointers[index], limit(scanned), usize::MAX),
            };
            (index, scanned, landing)
        };
        conversions.iter().map(landing).collect::<Vec<_>>()
    });
    let Some(landings) = prepared else { return Next::Forward };
    landings.iter().for_each(|(index, _, landing)| pointers[*index] = landing.target());

    let mut list = VaList::of(&pointers);
    let (list, first) = (&raw mut list as usize, call.args[0]);
    let result = if input == Input::Stdin {
        call.call(with_list, [first, list])
    } else {
        call.call(with_list, [first, format.address, list])
    };
    let errno = sys::errno();
    let mut assigned = 0..(result as i32).max(0);
    // The result does not count `%n`. One that would not fit has been diverted, and shows there if it was reached.
    let was_stored = |(_, scanned, landing): &&(usize, Scanned, Landing)| match scanned {
        Scanned::Count(_) => landing.written(0) != 0,
        _ => assigned.next().is_some(),
    };
    for (_, scanned, landing) in landings.iter().filter(was_stored) {
        let text = |unit| Text {
            address: landing.target(),
            unit,
            units: call.length_in(unit, landing.target(), usize::MAX) + 1,
        };
        let text = if let Scanned::Text { unit, .. } = scanned { Some(text(*unit)) } else { None };
        let told = if matches!(scanned, Scanned::Characters(_)) && landing.is_diverted() { 1 } else { limit(*scanned) };
        let length = landing.written(text.map_or(told, |text| text.units * text.unit));
        let touch = Touch { text, format: Some(format), ..Touch::new(Write, length) };
        let delivered = call.check(|checker| landing.judge(checker, touch)).unwrap_or(length);
        landing.deliver(call, length, delivered, text.map(|text| text.unit));
    }
    sys::set_errno(errno);
    Next::Return(result)
}
