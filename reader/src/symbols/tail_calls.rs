//! Restores the frames that tail calls left out of a stack, from the call sites that DWARF lists.
//!
//! An optimiser turns `return strcpy(to, from);` into a jump, so the faulty line itself has no frame.

use std::collections::HashMap;

use cutrace_format::finding::{Bound, Detail, Finding, Kind};
use cutrace_format::record::Frame;
use gimli::constants as dw;

use super::dwarf::{DebugInfo, Entry, Function, Unit};
use super::elf::Symbols;
use super::{Symbolizer, demangle, without_parameters};
use crate::trace::Trace;

/// The most functions that are searched for one call.
const MAX_FUNCTIONS: usize = 16;
const ALLOCATORS: [&str; 9] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "aligned_alloc",
    "memalign",
    "posix_memalign",
    "operator new",
    "operator new[]",
];
const DEALLOCATORS: [&str; 5] = ["free", "realloc", "reallocarray", "operator delete", "operator delete[]"];

/// Where a chain of tail calls has ended.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    OneOf(&'a [&'a str]),
    ThroughPointer,
}

/// The address that a crashed thread jumped to, if it found no code there. Its first frame is that address.
pub(crate) fn missing_code(finding: &Finding) -> Option<u64> {
    let address = finding.details.iter().find_map(|detail| match detail {
        Detail::Signal(signal) if signal.number == libc::SIGSEGV => signal.address,
        _ => None,
    });
    // A fault on data is a read or a write.
    address.filter(|_| finding.kind == Kind::Crash && finding.access.is_none() && !finding.stack.is_empty())
}

impl Symbolizer {
    pub(super) fn restore_tail_calls(&self, trace: &Trace, finding: &mut Finding) {
        let restore = |stack: &mut Vec<Frame>, depth: usize, target: Target| {
            let caller = *stack.get(depth)?;
            let jumps = self.image_of(trace, caller)?.tail_calls(caller.address, target)?;
            stack.splice(depth..depth, jumps.iter().map(|address| Frame { address: *address, ..caller }));
            Some(jumps.len() as u32)
        };
        if missing_code(finding).is_some() {
            restore(&mut finding.stack, 1, Target::ThroughPointer);
        }
        let added = finding.call.as_deref().and_then(|call| restore(&mut finding.stack, 0, Target::OneOf(&[call])));
        if let Some(object) = &mut finding.object {
            if let Bound::Frame { depth, .. } = &mut object.bound {
                *depth = depth.saturating_add(added.unwrap_or(0));
            }
            restore(&mut object.allocated, 0, Target::OneOf(&ALLOCATORS));
            restore(&mut object.freed, 0, Target::OneOf(&DEALLOCATORS));
        }
    }
}

#[derive(Clone)]
struct Callee {
    name: String,
    /// Known where the callee is defined in the same unit.
    code: Option<u64>,
}

/// One function's calls by their return addresses. A call through a pointer has no callee.
#[derive(Default)]
struct Calls {
    plain: HashMap<u64, Option<Callee>>,
    tail: Vec<(u64, Option<Callee>)>,
}

/// The calls of each function that has been looked at, by its first address.
#[derive(Default)]
pub(super) struct CallSites(HashMap<u64, Option<Calls>>);

impl CallSites {
    fn of_function_at(&mut self, code: u64, info: &DebugInfo) -> Option<&Calls> {
        let function = info.function_at(code)?;
        let start = start_of(function.unit, &function.entry)?;
        self.0.entry(start).or_insert_with(|| read_calls(&function)).as_ref()
    }

    /// The jumps by which the call that returns to `address` reached `target`, innermost first.
    /// `None` unless there is exactly one way.
    pub fn way_to(&mut self, target: Target, address: u64, info: &DebugInfo, symbols: &Symbols) -> Option<Vec<u64>> {
        let first = self.of_function_at(address.checked_sub(1)?, info)?.plain.get(&address)?.clone();
        let (mut pending, mut ways, mut budget) = (vec![(first, Vec::new())], Vec::new(), MAX_FUNCTIONS);
        while let Some((callee, way)) = pending.pop() {
            match (callee, target) {
                (None, Target::ThroughPointer) => ways.push(way),
                (None, Target::OneOf(_)) => return None,
                (Some(callee), Target::OneOf(names)) if names.contains(&&*written_name(&callee)) => ways.push(way),
                (Some(callee), _) => {
                    let Some(code) = callee.code.or_else(|| symbols.function_named(callee.name.as_bytes())) else {
                        continue;
                    };
                    budget = budget.checked_sub(1)?;
                    for (return_address, next) in &self.of_function_at(code, info)?.tail {
                        pending.push((next.clone(), [&[*return_address], &way[..]].concat()));
                    }
                }
            }
        }
        ways.pop().filter(|_| ways.is_empty())
    }
}

fn written_name(callee: &Callee) -> String {
    let name = demangle(callee.name.as_bytes());
    let prefixes = ["__builtin_", "__isoc99_", "__isoc23_", "__"];
    let plain = prefixes.iter().fold(without_parameters(&name), |name, prefix| name.trim_start_matches(prefix));
    plain.trim_end_matches("_chk").replace(" []", "[]")
}

fn read_calls(function: &Function) -> Option<Calls> {
    let unit = function.unit;
    let mut entries = unit.entries_at_offset(function.entry.offset()).ok()?;
    let (top, mut calls) = (entries.next_dfs().ok()??.depth(), Calls::default());
    while let Some(entry) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > top) {
        if !matches!(entry.tag(), dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site) {
            continue;
        }
        let address = |name| unit.attr_address(entry.attr_value(name)?).ok()?;
        // clang gives a jump's own address, and no address after it.
        let after_jump = || address(dw::DW_AT_call_pc)?.checked_add(1);
        let return_address = address(dw::DW_AT_call_return_pc).or(address(dw::DW_AT_low_pc)).or_else(after_jump)?;
        let origins = [dw::DW_AT_call_origin, dw::DW_AT_abstract_origin];
        let callee = origins.into_iter().find_map(|origin| unit.follow(entry, origin, read_callee));
        if entry.has_attr(dw::DW_AT_call_tail_call) || entry.has_attr(dw::DW_AT_GNU_tail_call) {
            calls.tail.push((return_address, callee));
        } else {
            calls.plain.insert(return_address, callee);
        }
    }
    Some(calls)
}

fn start_of(unit: Unit, function: &Entry) -> Option<u64> {
    Some(unit.die_ranges(function).ok()?.next().ok()??.begin)
}

fn read_callee(unit: Unit, function: &Entry) -> Option<Callee> {
    let name = unit.text(function, dw::DW_AT_linkage_name).or_else(|| unit.text(function, dw::DW_AT_name));
    match (name, start_of(unit, function)) {
        (None, None) => None,
        (name, code) => Some(Callee { name: name.unwrap_or_default(), code }),
    }
}
