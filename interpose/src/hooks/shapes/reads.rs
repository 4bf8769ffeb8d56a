//! Calls that only read strings, up to wherever they stop.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::Read;

use crate::check::access::{self, Touch};
use crate::hooks::boundary::{Invocation, Next, Pointer, relatives};

/// The first characters of a string, or of an array.
#[derive(Clone, Copy)]
struct Prefix<'a> {
    start: Pointer<'a>,
    units: usize,
}

pub(super) fn touch(call: &Invocation, string: Pointer, units: usize) -> Touch {
    Touch { text: Some(call.text(string, units)), ..Touch::new(Read, call.bytes(units)) }
}

/// Judges and logs each, and lets the call go on.
fn read_all<const N: usize>(call: &Invocation, prefixes: [Prefix; N]) -> Next {
    call.check(|checker| {
        for Prefix { start, units } in prefixes {
            checker.fitting(start.address(), &touch(call, start, units));
        }
        for Prefix { start, units } in prefixes {
            checker.log(Operation::Read, [start.address(), 0, call.bytes(units)]);
        }
    });
    Next::Forward
}

/// A string with its terminator, or its first `most` characters.
fn at_most<'a>(call: &Invocation, start: Pointer<'a>, most: usize) -> Prefix<'a> {
    Prefix { start, units: most.min(call.length(start, most).saturating_add(1)) }
}

fn whole<'a>(call: &Invocation, start: Pointer<'a>) -> Prefix<'a> {
    at_most(call, start, usize::MAX)
}

/// Up to and including the character that a search has found.
fn through<'a>(call: &Invocation, start: Pointer<'a>, found: usize) -> Prefix<'a> {
    Prefix { start, units: (found - start.address()) / call.unit() + 1 }
}

/// The same, or the whole string if the search has found nothing.
fn until_found<'a>(call: &Invocation, start: Pointer<'a>, found: usize) -> Prefix<'a> {
    if found == 0 { whole(call, start) } else { through(call, start, found) }
}

pub fn string(call: &Invocation, string: Pointer) -> Next {
    read_all(call, [whole(call, string)])
}

/// Takes the stream only because the call's quick path does.
pub fn string_to_stream(call: &Invocation, text: Pointer, _stream: Pointer) -> Next {
    string(call, text)
}

pub fn two_strings(call: &Invocation, first: Pointer, second: Pointer) -> Next {
    read_all(call, [whole(call, first), whole(call, second)])
}

pub fn bounded_string(call: &Invocation, string: Pointer, most: usize) -> Next {
    read_all(call, [at_most(call, string, most)])
}

/// These are read in turn, up to one that is null.
pub fn optional_strings(call: &Invocation, strings: &[Pointer]) -> Next {
    for given in strings.iter().take_while(|given| !given.is_null()) {
        string(call, *given);
    }
    Next::Forward
}

pub fn prefix(call: &Invocation, start: Pointer, units: usize) -> Next {
    read_all(call, [Prefix { start, units }])
}

pub fn measure(call: &Invocation, string: Pointer, most: usize) -> Next {
    let length = call.length(string, most);
    let touch = Touch { can_clamp: true, ..touch(call, string, most.min(length.saturating_add(1))) };
    match call.check(|checker| checker.read(string.address(), &touch)) {
        Some(fitting) if access::clamps() => Next::Return(length.min(fitting / call.unit())),
        _ => Next::Return(length),
    }
}

/// Runs the real search, whose result says how far it read.
fn search<'a, const N: usize>(call: &Invocation, reads: impl FnOnce(usize) -> [Prefix<'a>; N]) -> Next {
    let result = call.real();
    read_all(call, reads(result));
    Next::Return(result)
}

pub fn find_character(call: &Invocation, string: Pointer) -> Next {
    search(call, |found| [until_found(call, string, found)])
}

pub fn find_any_of(call: &Invocation, string: Pointer, set: Pointer) -> Next {
    search(call, |found| [until_found(call, string, found), whole(call, set)])
}

pub fn span(call: &Invocation, string: Pointer, set: Pointer) -> Next {
    search(call, |length| [Prefix { start: string, units: length + 1 }, whole(call, set)])
}

pub fn find_in_memory(call: &Invocation, start: Pointer, units: usize) -> Next {
    search(call, |found| [if found == 0 { Prefix { start, units } } else { through(call, start, found) }])
}

pub fn find_string(call: &Invocation, haystack: Pointer, needle: Pointer) -> Next {
    search(call, |found| {
        let (mut searched, needle) = (until_found(call, haystack, found), whole(call, needle));
        if found != 0 {
            // The match's first character is counted already, and the needle's terminator is no part of it.
            searched.units = searched.units + needle.units - 2;
        }
        [searched, needle]
    })
}

pub fn find_memory(call: &Invocation, haystack: Pointer, length: usize, needle: Pointer, needle_length: usize) -> Next {
    search(call, |found| {
        let searched = if found == 0 { length } else { found - haystack.address() + needle_length };
        [Prefix { start: haystack, units: searched }, Prefix { start: needle, units: needle_length }]
    })
}

/// Reads from `skipped` characters on, up to the next delimiter.
fn token_after(call: &Invocation, start: Pointer, skipped: usize, delimiters: Pointer) -> Next {
    let until_any_of = if call.unit() == 1 { relatives::strcspn } else { relatives::wcscspn };
    let length = skipped + until_any_of(start.offset(call.bytes(skipped)), delimiters);
    read_all(call, [Prefix { start, units: length + 1 }, whole(call, delimiters)])
}

/// `strtok` skips leading delimiters.
pub fn token(call: &Invocation, start: Pointer, delimiters: Pointer) -> Next {
    if start.is_null() {
        return Next::Forward;
    }
    let while_any_of = if call.unit() == 1 { relatives::strspn } else { relatives::wcsspn };
    token_after(call, start, while_any_of(start, delimiters), delimiters)
}

pub fn next_token(call: &Invocation, start: Pointer, delimiters: Pointer, saved: Pointer) -> Next {
    token(call, if start.is_null() { saved.load() } else { start }, delimiters)
}

pub fn separate(call: &Invocation, saved: Pointer, delimiters: Pointer) -> Next {
    let start: Pointer = saved.load();
    if start.is_null() { Next::Forward } else { token_after(call, start, 0, delimiters) }
}

/// How many characters two strings have in common before one ends, where they count as equal once folded.
fn common_prefix(call: &Invocation, left: Pointer, right: Pointer, most: usize, fold: impl Fn(u32) -> u32) -> usize {
    let mut pairs = call.characters(left).zip(call.characters(right)).take(most);
    pairs.position(|(one, other)| one == 0 || one != other && fold(one) != fold(other)).unwrap_or(most)
}

/// Judges a comparison that finds `same` characters equal, and looks at one more if it may.
fn compared(call: &Invocation, left: Pointer, right: Pointer, same: usize, most: usize) -> Next {
    let units = most.min(same.saturating_add(1));
    call.check(|checker| {
        for string in [left, right] {
            checker.fitting(string.address(), &touch(call, string, units));
        }
        checker.log(Operation::Compare, [left.address(), right.address(), call.bytes(units)]);
    });
    Next::Forward
}

pub fn compare(call: &Invocation, left: Pointer, right: Pointer, most: usize) -> Next {
    let same = match call.unit() {
        1 => left.common_prefix(right, most),
        _ => common_prefix(call, left, right, most, |character| character),
    };
    compared(call, left, right, same, most)
}

pub fn compare_folded(call: &Invocation, left: Pointer, right: Pointer, most: usize) -> Next {
    let fold = if call.unit() == 1 { relatives::tolower } else { relatives::towlower };
    compared(call, left, right, common_prefix(call, left, right, most, fold), most)
}
