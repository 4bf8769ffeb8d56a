//! Works out what a block was allocated as, so that a byte of it can be named.
//!
//! DWARF does not say which variable receives a call's result. But the allocating line declares that variable, or its
//! text names the variable or the type. Where those disagree or say nothing, there is no name rather than a guess.

use std::collections::BTreeSet;

use cutrace_format::record::Frame;
use gimli::constants as dw;

use super::dwarf::{Entry, Function, Unit};
use super::members::{children, in_block, is_structure, named, plain};
use super::types::{MAX_LINKS, number};
use super::{Location, Symbolizer};
use crate::trace::Trace;

/// No chain of allocation wrappers is longer.
const MOST_FRAMES: usize = 16;

#[derive(Clone, Copy)]
struct Byte {
    block_size: u64,
    offset: u64,
}

/// A function, inlined or not, and its variables that are in scope.
struct Scope {
    function: Entry,
    variables: Vec<Entry>,
}

impl Symbolizer {
    /// Names the member that holds a byte of a block from this stack, such as `Window::seen`.
    #[doc(hidden)]
    pub fn member_at(&self, trace: &Trace, allocation: &[Frame], block_size: u64, offset: u64) -> Option<String> {
        let byte = Byte { block_size, offset };
        for frame in allocation.iter().take(MOST_FRAMES) {
            let (locations, code) = (self.frame(trace, *frame), frame.address.saturating_sub(1));
            let lines: Vec<_> = locations.iter().map(|location| self.line_of(location)).collect();
            let image = self.image_of(trace, *frame);
            let info = image.as_ref().and_then(|image| image.debug_info()).map(|info| info.lock());
            let Some(Function { unit, entry, .. }) = info.as_ref().and_then(|info| info.function_at(code)) else {
                if locations.iter().all(Location::is_library) || locations.iter().all(|each| each.line.is_none()) {
                    continue;
                }
                return None;
            };
            for ((scope, location), line) in scopes(unit, entry, code).iter().rev().zip(&*locations).zip(&lines) {
                if location.is_library() {
                    // An allocator of the standard library returns the type that it was asked for.
                    let allocates = location.function.as_ref().is_some_and(|name| name.contains("::allocate"));
                    match byte.behind(unit, &scope.function).filter(|_| allocates) {
                        Some(member) => return Some(member),
                        None => continue,
                    }
                }
                let members = byte.candidates(unit, scope, location, line);
                if !members.is_empty() || !returns_untyped_memory(unit, &scope.function) {
                    return members.first().filter(|_| members.len() == 1).cloned();
                }
            }
        }
        None
    }

    fn line_of(&self, location: &Location) -> String {
        self.source(location, 0)
            .filter(|excerpt| !excerpt.is_newer)
            .map_or(String::new(), |excerpt| excerpt.lines.concat())
    }
}

impl Byte {
    /// The member, if a variable, a field or a function's result points to the block.
    fn behind(self, unit: Unit, pointer: &Entry) -> Option<String> {
        pointee(unit, pointer, &|unit, pointer| {
            unit.follow(pointer, dw::DW_AT_type, |unit, kind| in_block(unit, kind, self.block_size, self.offset))
        })
    }

    /// By the best clue that gives any.
    fn candidates(self, unit: Unit, scope: &Scope, location: &Location, line: &str) -> BTreeSet<String> {
        let Clues { types, target } = Clues::in_line(line);
        let is_type = |entry: &Entry| is_structure(entry) || entry.tag() == dw::DW_TAG_typedef;
        let named_types = types.iter().flat_map(|name| named(unit, name)).filter(is_type);
        let by_type: BTreeSet<_> =
            named_types.filter_map(|kind| in_block(unit, &kind, self.block_size, self.offset)).collect();
        if !by_type.is_empty() {
            return by_type;
        }
        let is_target = |variable: &&Entry| match target {
            Some(name) => {
                declared(unit, variable, &|unit, entry| unit.text(entry, dw::DW_AT_name)).is_some_and(|own| own == name)
            }
            None => {
                let line = declared(unit, variable, &|_, entry| number(entry, dw::DW_AT_decl_line));
                variable.tag() == dw::DW_TAG_variable && line == location.line.map(u64::from)
            }
        };
        let mut pointers: Vec<_> = scope.variables.iter().filter(is_target).cloned().collect();
        if let Some(name) = target.filter(|_| pointers.is_empty()) {
            // A field, or a global.
            pointers = named(unit, name);
            pointers.retain(|entry| {
                entry.tag() == dw::DW_TAG_member || entry.has_attr(dw::DW_AT_external) || entry.depth() == 1
            });
        }
        let members: Option<_> = pointers.iter().map(|pointer| self.behind(unit, pointer)).collect();
        members.unwrap_or_default()
    }
}

/// Reads from an entry, or from the one that it is an instance or the definition of.
fn declared<T>(unit: Unit, entry: &Entry, read: &dyn Fn(Unit, &Entry) -> Option<T>) -> Option<T> {
    fn follow<T>(unit: Unit, entry: &Entry, links: usize, read: &dyn Fn(Unit, &Entry) -> Option<T>) -> Option<T> {
        let links = links.checked_sub(1)?;
        let behind = |link| unit.follow(entry, link, |unit, origin| follow(unit, origin, links, read));
        read(unit, entry).or_else(|| behind(dw::DW_AT_abstract_origin)).or_else(|| behind(dw::DW_AT_specification))
    }
    follow(unit, entry, MAX_LINKS, read)
}

/// Calls `read` on an entry's type, if that is a pointer.
fn pointee<T>(unit: Unit, entry: &Entry, read: &dyn Fn(Unit, &Entry) -> Option<T>) -> Option<T> {
    let if_pointer = |unit: Unit, kind: &Entry, _: &str| match kind.tag() {
        dw::DW_TAG_pointer_type => read(unit, kind),
        _ => None,
    };
    declared(unit, entry, &|unit, entry| {
        unit.follow(entry, dw::DW_AT_type, |unit, kind| plain(unit, kind, &if_pointer))
    })
}

fn returns_untyped_memory(unit: Unit, function: &Entry) -> bool {
    pointee(unit, function, &|_, pointer| Some(!pointer.has_attr(dw::DW_AT_type))) == Some(true)
}

/// The function that holds `code`, and then each that is inlined there.
fn scopes(unit: Unit, function: Entry, code: u64) -> Vec<Scope> {
    let holds_code = |entry: &Entry| {
        let mut ranges = unit.die_ranges(entry).into_iter().flat_map(|ranges| ranges.map_while(Result::ok));
        ranges.any(|range| (range.begin..range.end).contains(&code))
    };
    let mut scopes = vec![Scope { function: function.clone(), variables: Vec::new() }];
    let mut innermost = Some(function);
    while let Some(entry) = innermost.take() {
        let index = scopes.len() - 1;
        for child in children(unit, &entry) {
            match child.tag() {
                dw::DW_TAG_variable | dw::DW_TAG_formal_parameter => scopes[index].variables.push(child),
                dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine if holds_code(&child) => {
                    innermost = Some(child)
                }
                _ => {}
            }
        }
        if let Some(function) = innermost.clone().filter(|entry| entry.tag() == dw::DW_TAG_inlined_subroutine) {
            scopes.push(Scope { function, variables: Vec::new() });
        }
    }
    scopes
}

/// What the text of an allocating line says.
#[derive(Debug, PartialEq, Eq)]
struct Clues<'a> {
    /// The words that follow `new`, `sizeof`, or the bracket of `make_unique<`.
    types: Vec<&'a str>,
    /// What is assigned to, or whose address the call is given.
    target: Option<&'a str>,
}

impl<'a> Clues<'a> {
    fn in_line(line: &'a str) -> Self {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let last_word =
            |text: &'a str| text.trim_end().rsplit(|letter| !is_in_word(letter)).next().filter(|word| !word.is_empty());
        // The last part of the name or path that a text starts with.
        let leading = |text: &'a str| {
            let text = text.trim_start_matches([' ', '(']).trim_start_matches("struct ").trim_start_matches("union ");
            let end = text.find(|letter| !is_in_word(letter) && !":.->".contains(letter)).unwrap_or(text.len());
            // A pointer to the type is something else.
            last_word(text[..end].trim_end_matches('>')).filter(|_| !text[end..].trim_start().starts_with('*'))
        };
        let code = line.split("//").next().unwrap_or_default();
        let after = |keyword| code.split(keyword).skip(1);
        let types = ["new ", "sizeof", "make_unique<"].into_iter().flat_map(after).filter_map(leading).collect();
        let assigned = code.split_once(" = ").and_then(|(left, _)| last_word(left));
        Self {
            types,
            target: code
                .split_once('&')
                .filter(|(left, _)| left.ends_with(['(', ')']))
                .and_then(|(_, right)| leading(right))
                .or(assigned),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_names_its_type_or_its_target() {
        for (line, types, target) in [
            ("  items.push_back(new ui::Window(1));", &["Window"][..], None),
            ("p->next = malloc(n * sizeof(struct node)); // new thing", &["node"], Some("next")),
            ("auto w = std::make_unique<Window>(4);", &["Window"], Some("w")),
            ("table = malloc(n * sizeof(struct node *));", &[], Some("table")),
            ("status = cudaMalloc((void **)&state->sums, bytes);", &[], Some("sums")),
        ] {
            assert_eq!(Clues::in_line(line), Clues { types: types.into(), target }, "{line}");
        }
    }
}
