//! C++'s new and delete.
//!
//! When an allocation fails, the C++ library's own operator takes over: it asks malloc again, runs the
//! new-handler, and throws or returns null as the form demands.

use super::allocation;
use crate::check::allocators;
use crate::check::frees::Claim;
use crate::heap::table;
use crate::heap::word::Family;
use crate::hooks::boundary::{Invocation, Next};

/// A program that replaces one form relies on the library's other forms to call it.
fn is_ours(call: &Invocation) -> bool {
    allocation::is_ours(call) && allocators::is_operator_new_ours()
}

/// The C++ library may have come with a plugin, and may go with it, so the answer is not kept.
fn pass_on(call: &Invocation, fallback: impl FnOnce() -> usize) -> Next {
    if !allocators::is_operator_new_ours() && call.hook().real.exists() {
        return Next::Forward;
    }
    Next::Return(call.real_anywhere().unwrap_or_else(fallback))
}

pub fn new(call: &Invocation, family: Family, size: usize, alignment: Option<usize>) -> Next {
    let allocate = || {
        let block = allocation::allocate(call, size, alignment.unwrap_or(0), family, false);
        if let Some(alignment) = alignment.filter(|alignment| alignment.is_power_of_two())
            && let Some(slot) = table::heap_span_at(block).and_then(|span| span.slot_at(block))
        {
            slot.set_word(slot.word().with_alignment(alignment));
        }
        block
    };
    let block = if is_ours(call) { allocate() } else { 0 };
    if block == 0 { pass_on(call, allocate) } else { Next::Return(block) }
}

pub fn delete(call: &Invocation, block: usize, claim: Claim) -> Next {
    let is_done = is_ours(call) && matches!(allocation::release(call, block, claim), Next::Return(_));
    if is_done { Next::Return(0) } else { pass_on(call, || 0) }
}
