//! Restores the frames that tail calls left out of a stack, from the call sites that DWARF lists.
//!
//! An optimiser turns `return strcpy(to, from);` into a jump, so the faulty line itself has no frame.

use cutrace_format::finding::{Bound, Finding};
use cutrace_format::record::Frame;
use gimli::constants as dw;

use super::dwarf::{Context, Entry, Unit, follow, text};
use super::elf::Symbols;
use super::{Symbolizer, demangle, without_parameters};
use crate::trace::Trace;

/// The most functions that are searched for one call.
const MAX_FUNCTIONS: usize = 16;
const ALLOCATORS: &str =
    "malloc,calloc,realloc,reallocarray,aligned_alloc,memalign,posix_memalign,operator new,operator new[]";
const DEALLOCATORS: &str = "free,realloc,reallocarray,operator delete,operator delete[]";

impl Symbolizer {
    pub(super) fn restore_tail_calls(&self, trace: &Trace, finding: &mut Finding) {
        let restore = |stack: &mut Vec<Frame>, hooked: &str| {
            let caller = *stack.first()?;
            let jumps = self.image(trace.module(caller.module)?).tail_calls(caller.address, hooked)?;
            stack.splice(..0, jumps.iter().map(|address| Frame { address: *address, ..caller }));
            Some(jumps.len() as u32)
        };
        let added = finding.call.as_ref().and_then(|call| restore(&mut finding.stack, call));
        if let Some(object) = &mut finding.object {
            if let Bound::Frame { depth, .. } = &mut object.bound {
                *depth = depth.saturating_add(added.unwrap_or(0));
            }
            restore(&mut object.allocated, ALLOCATORS);
            restore(&mut object.freed, DEALLOCATORS);
        }
    }
}

struct CallSite {
    return_address: u64,
    is_tail: bool,
    /// `None` for a call through a pointer.
    callee: Option<Callee>,
}

struct Callee {
    name: String,
    /// Known where the callee is defined in the same unit.
    code: Option<u64>,
}

/// The jumps by which the call that returns to `address` reached one of the comma-separated
/// functions in `hooked`, innermost first. `None` unless there is exactly one way.
pub(super) fn find(context: &Context, symbols: &Symbols, address: u64, hooked: &str) -> Option<Vec<u64>> {
    let first =
        call_sites(context, address.checked_sub(1)?)?.into_iter().find(|site| site.return_address == address)?;
    let (mut pending, mut ways, mut budget) = (vec![(first.callee?, Vec::new())], Vec::new(), MAX_FUNCTIONS);
    while let Some((callee, way)) = pending.pop() {
        if hooked.split(',').any(|name| is_named(&callee, name)) {
            ways.push(way);
        } else if let Some(code) = callee.code.or_else(|| symbols.function_named(callee.name.as_bytes())) {
            budget = budget.checked_sub(1)?;
            for site in call_sites(context, code)?.into_iter().filter(|site| site.is_tail) {
                pending.push((site.callee?, [&[site.return_address], &way[..]].concat()));
            }
        }
    }
    ways.pop().filter(|_| ways.is_empty())
}

fn is_named(callee: &Callee, hooked: &str) -> bool {
    let name = demangle(callee.name.as_bytes());
    let prefixes = ["__builtin_", "__isoc99_", "__isoc23_", "__"];
    let plain = prefixes.iter().fold(without_parameters(&name), |name, prefix| name.trim_start_matches(prefix));
    plain.trim_end_matches("_chk").replace(" []", "[]") == hooked
}

/// The calls that the function at `code` makes.
fn call_sites(context: &Context, code: u64) -> Option<Vec<CallSite>> {
    let unit = context.find_dwarf_and_unit(code).skip_all_loads()?;
    let (mut frames, mut outermost) = (context.find_frames(code).skip_all_loads().ok()?, None);
    while let Some(frame) = frames.next().ok()? {
        outermost = frame.dw_die_offset;
    }
    let mut entries = unit.entries_at_offset(outermost?).ok()?;
    let (top, mut sites) = (entries.next_dfs().ok()??.depth(), Vec::new());
    while let Some(entry) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > top) {
        if matches!(entry.tag(), dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site) {
            let address = |name| unit.attr_address(entry.attr_value(name)?).ok()?;
            // clang gives a jump's own address, and no address after it.
            let after_jump = || address(dw::DW_AT_call_pc)?.checked_add(1);
            let origins = [dw::DW_AT_call_origin, dw::DW_AT_abstract_origin];
            sites.push(CallSite {
                return_address: address(dw::DW_AT_call_return_pc).or(address(dw::DW_AT_low_pc)).or_else(after_jump)?,
                is_tail: entry.has_attr(dw::DW_AT_call_tail_call) || entry.has_attr(dw::DW_AT_GNU_tail_call),
                callee: origins.into_iter().find_map(|origin| follow(unit, entry, origin, callee)),
            });
        }
    }
    Some(sites)
}

fn callee(unit: Unit, function: &Entry) -> Option<Callee> {
    let code = unit.die_ranges(function).ok()?.next().ok()?.map(|range| range.begin);
    let name = text(unit, function, dw::DW_AT_linkage_name).or_else(|| text(unit, function, dw::DW_AT_name));
    (code.is_some() || name.is_some()).then(|| Callee { name: name.unwrap_or_default(), code })
}
