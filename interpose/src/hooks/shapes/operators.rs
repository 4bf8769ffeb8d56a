//! C++'s new and delete.
//!
//! When an allocation fails, the C++ library's own operator takes over: it asks malloc again, runs the
//! new-handler, and throws or returns null as the form demands.

use super::allocation;

use crate::check::allocators;
use crate::heap::word::Family;
use crate::hooks::quick::Quick;
use crate::hooks::{Behaviour, Invocation, Next, malloc};
use crate::loader::symbols::{self, call_address};

const fn family(is_array: bool) -> Family {
    if is_array { Family::NewArray } else { Family::New }
}

#[inline(always)]
pub unsafe fn quick_new<const ARRAY: bool>(quick: Quick, [size, ..]: [usize; 4]) -> Option<usize> {
    if allocators::is_operator_new_ours() { malloc::try_allocate(quick, size, family(ARRAY)) } else { None }
}

#[inline(always)]
pub unsafe fn quick_delete<const ARRAY: bool, const SIZED: bool>(
    quick: Quick,
    [address, size, ..]: [usize; 4],
) -> Option<usize> {
    if allocators::is_operator_new_ours() {
        malloc::try_free(quick, address, family(ARRAY), SIZED.then_some(size))
    } else {
        None
    }
}

/// A program that replaces one form relies on the library's other forms to call it.
fn is_ours(call: &Invocation) -> bool {
    allocation::is_ours(call) && allocators::is_operator_new_ours()
}

/// The C++ library may have come with a plugin, and may go with it, so the answer is not kept.
fn pass_on(call: &Invocation, fallback: impl FnOnce() -> usize) -> Next {
    if !allocators::is_operator_new_ours() && call.hook().real.exists() {
        return Next::Forward;
    }
    let found = symbols::find_anywhere(call.hook().real.name());
    // SAFETY: the same function, with the program's arguments.
    Next::Return(found.map_or_else(fallback, |address| unsafe { call_address(address, call.args) }))
}

fn new(call: &Invocation, is_array: bool, alignment: usize) -> Next {
    let allocate = || allocation::allocate(call, call.args[0], alignment, family(is_array), false);
    match is_ours(call).then(allocate) {
        Some(block @ 1..) => Next::Return(block),
        _ => pass_on(call, allocate),
    }
}

fn delete(call: &Invocation, is_array: bool, size: Option<usize>) -> Next {
    match is_ours(call).then(|| allocation::release(call, family(is_array), size)) {
        Some(Next::Return(_)) => Next::Return(0),
        _ => pass_on(call, || 0),
    }
}

pub const NEW: Behaviour = Behaviour::new(|call| new(call, false, 0)).named("operator new");
pub const NEW_ARRAY: Behaviour = Behaviour::new(|call| new(call, true, 0)).named("operator new[]");
pub const ALIGNED_NEW: Behaviour = Behaviour::new(|call| new(call, false, call.args[1])).named("operator new");
pub const ALIGNED_NEW_ARRAY: Behaviour = Behaviour::new(|call| new(call, true, call.args[1])).named("operator new[]");
pub const DELETE: Behaviour = Behaviour::new(|call| delete(call, false, None)).named("operator delete");
pub const DELETE_ARRAY: Behaviour = Behaviour::new(|call| delete(call, true, None)).named("operator delete[]");
pub const SIZED_DELETE: Behaviour =
    Behaviour::new(|call| delete(call, false, Some(call.args[1]))).named("operator delete");
pub const SIZED_DELETE_ARRAY: Behaviour =
    Behaviour::new(|call| delete(call, true, Some(call.args[1]))).named("operator delete[]");
