//! Calls that only read strings, up to wherever they stop.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::Read;

use crate::check::access::{self, Touch};
use crate::hooks::{Behaviour, Invocation, Next};
use crate::loader::symbols::real;

pub(super) fn touch(call: &Invocation, address: usize, units: usize) -> Touch {
    Touch { text: Some(call.text(address, units)), ..Touch::new(Read, call.bytes(units)) }
}

/// Judges and logs reads of so many characters at each address.
fn read_all<const N: usize>(call: &Invocation, reads: [(usize, usize); N]) {
    call.check(|checker| {
        reads.into_iter().for_each(|(address, units)| _ = checker.fitting(address, &touch(call, address, units)));
        reads.into_iter().for_each(|(address, units)| checker.log(Operation::Read, [address, 0, call.bytes(units)]));
    });
}

/// The characters that are read of a string, with its terminator, when at most `most` are.
fn reach(call: &Invocation, address: usize, most: usize) -> usize {
    most.min(call.length(address, most).saturating_add(1))
}

fn whole(call: &Invocation, argument: usize) -> (usize, usize) {
    (call.args[argument], reach(call, call.args[argument], usize::MAX))
}

/// The characters from `start` up to and including the one that `found` points to.
fn through(call: &Invocation, start: usize, found: usize) -> usize {
    (found - start) / call.unit() + 1
}

/// Judges and logs the whole string in this argument.
pub fn string(call: &Invocation, argument: usize) {
    read_all(call, [whole(call, argument)]);
}

/// The same for its first characters only.
pub fn prefix(call: &Invocation, argument: usize, units: usize) {
    read_all(call, [(call.args[argument], units)]);
}

fn measure(call: &Invocation, most: usize) -> Next {
    let (text, length) = (call.args[0], call.length(call.args[0], most));
    let touch = Touch { can_clamp: true, ..touch(call, text, most.min(length.saturating_add(1))) };
    let fitting = call.check(|checker| checker.read(text, &touch)).filter(|_| access::clamps());
    Next::Return(fitting.map_or(length, |fitting| length.min(fitting / call.unit())))
}

pub const LENGTH: Behaviour = Behaviour::new(|call| measure(call, usize::MAX));
pub const BOUNDED_LENGTH: Behaviour = Behaviour::new(|call| measure(call, call.args[1]));

fn forward_after<const N: usize>(call: &Invocation, reads: [(usize, usize); N]) -> Next {
    read_all(call, reads);
    Next::Forward
}

pub const STRING: Behaviour = Behaviour::new(|call| forward_after(call, [whole(call, 0)]));
pub const TWO_STRINGS: Behaviour = Behaviour::new(|call| forward_after(call, [whole(call, 0), whole(call, 1)]));
pub const BOUNDED_STRING: Behaviour =
    Behaviour::new(|call| forward_after(call, [(call.args[0], reach(call, call.args[0], call.args[1]))]));

/// The first arguments are strings, up to one that is null.
pub const fn optional_strings<const N: usize>() -> Behaviour {
    Behaviour::new(|call| {
        (0..N).take_while(|argument| call.args[*argument] != 0).for_each(|argument| string(call, argument));
        Next::Forward
    })
}

/// Runs the real search, whose result says how far it read.
fn search<const N: usize>(call: &Invocation, reads: impl FnOnce(usize) -> [(usize, usize); N]) -> Next {
    let result = call.real();
    read_all(call, reads(result));
    Next::Return(result)
}

/// The first argument as far as the character found, or else all of it.
fn until_found(call: &Invocation, found: usize) -> (usize, usize) {
    if found == 0 { whole(call, 0) } else { (call.args[0], through(call, call.args[0], found)) }
}

pub const FIND_CHARACTER: Behaviour = Behaviour::new(|call| search(call, |found| [until_found(call, found)]));
pub const FIND_ANY_OF: Behaviour =
    Behaviour::new(|call| search(call, |found| [until_found(call, found), whole(call, 1)]));
pub const SPAN: Behaviour = Behaviour::new(|call| search(call, |length| [(call.args[0], length + 1), whole(call, 1)]));

pub const FIND_IN_MEMORY: Behaviour = Behaviour::new(|call| {
    search(call, |found| [(call.args[0], if found == 0 { call.args[2] } else { through(call, call.args[0], found) })])
});

pub const FIND_STRING: Behaviour = Behaviour::new(|call| {
    search(call, |found| {
        let (needle, (haystack, before)) = (whole(call, 1), until_found(call, found));
        [(haystack, if found == 0 { before } else { before + needle.1 - 2 }), needle]
    })
});

pub const FIND_MEMORY: Behaviour = Behaviour::new(|call| {
    let [haystack, length, needle, needle_length, ..] = call.args;
    search(call, |found| {
        [(haystack, if found == 0 { length } else { found - haystack + needle_length }), (needle, needle_length)]
    })
});

/// Reads past leading delimiters if `skips`, and then up to the next one.
fn token(call: &Invocation, start: usize, skips: bool) -> Next {
    if start == 0 {
        return Next::Forward;
    }
    let (span, complement) =
        if call.unit() == 1 { (real!(c"strspn"), real!(c"strcspn")) } else { (real!(c"wcsspn"), real!(c"wcscspn")) };
    let skipped = if skips { call.call(span, [start, call.args[1]]) } else { 0 };
    let length = skipped + call.call(complement, [start + call.bytes(skipped), call.args[1]]);
    forward_after(call, [(start, length + 1), whole(call, 1)])
}

pub const FIRST_TOKEN: Behaviour = Behaviour::new(|call| token(call, call.args[0], true));
pub const NEXT_TOKEN: Behaviour =
    Behaviour::new(|call| token(call, if call.args[0] == 0 { call.word_at(call.args[2]) } else { call.args[0] }, true));
pub const SEPARATE: Behaviour = Behaviour::new(|call| token(call, call.word_at(call.args[0]), false));

fn compare(call: &Invocation, most: usize, ignores_case: bool) -> Next {
    let [left, right, ..] = call.args;
    let lower = if call.unit() == 1 { real!(c"tolower") } else { real!(c"towlower") };
    let fold = |character: u32| call.call(lower, [character as usize]) as u32;
    let same = if ignores_case {
        call.common_prefix_by(left, right, most, fold)
    } else {
        call.common_prefix(left, right, most)
    };
    let units = most.min(same.saturating_add(1));
    call.check(|checker| {
        [left, right].into_iter().for_each(|text| _ = checker.fitting(text, &touch(call, text, units)));
        checker.log(Operation::Compare, [left, right, call.bytes(units)]);
    });
    Next::Forward
}

pub const COMPARE_STRINGS: Behaviour = Behaviour::new(|call| compare(call, usize::MAX, false));
pub const COMPARE_PREFIXES: Behaviour = Behaviour::new(|call| compare(call, call.args[2], false));
pub const COMPARE_FOLDED: Behaviour = Behaviour::new(|call| compare(call, usize::MAX, true));
pub const COMPARE_FOLDED_PREFIXES: Behaviour = Behaviour::new(|call| compare(call, call.args[2], true));
