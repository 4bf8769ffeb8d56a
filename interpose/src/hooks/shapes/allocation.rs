//! The malloc family.

use crate::arch::PAGE;
use crate::check::frees::Claim;
use crate::check::{allocators, takeover};
use crate::heap::central::CENTRAL;
use crate::heap::word::Family;
use crate::heap::{MINIMUM_ALIGNMENT, Request, table};
use crate::hooks::boundary::{Invocation, Next, Pointer, relatives};
use crate::hooks::malloc;
use crate::lifecycle;
use crate::sys;

/// Whether the call is ours to serve. That is known only after start-up, which this may be the cause of.
pub fn is_ours(call: &Invocation) -> bool {
    drop(lifecycle::enter(call.caller()));
    allocators::is_ours()
}

fn or_out_of_memory(block: usize) -> Next {
    if block == 0 {
        sys::set_errno(libc::ENOMEM);
    }
    Next::Return(block)
}

/// Returns 0 on failure. Like glibc, it rounds an alignment up to a power of two.
pub fn allocate(call: &Invocation, size: usize, alignment: usize, family: Family, zeroed: bool) -> usize {
    let Some(alignment) = alignment.max(MINIMUM_ALIGNMENT).checked_next_power_of_two() else { return 0 };
    malloc::allocate(&call.hook().call, call.caller(), Request { size, alignment, family, stack: 0, zeroed })
}

pub fn serve(call: &Invocation, size: usize, alignment: usize, zeroed: bool) -> Next {
    if is_ours(call) {
        or_out_of_memory(allocate(call, size, alignment, Family::Malloc, zeroed))
    } else {
        Next::Forward
    }
}

pub fn zeroed(call: &Invocation, count: usize, size: usize) -> Next {
    serve(call, count.saturating_mul(size), 0, true)
}

pub fn whole_pages(call: &Invocation, size: usize) -> Next {
    serve(call, size.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX), PAGE, false)
}

pub fn resize(call: &Invocation, block: usize, size: usize) -> Next {
    match (block, size) {
        (0, _) => serve(call, size, 0, false),
        (_, 0) => match release(call, block, Claim::of(Family::Malloc)) {
            Next::Return(_) if takeover::keeps_empty_blocks() => serve(call, 0, 0, false),
            next => next,
        },
        _ => malloc::reallocate(&call.hook().call, call.caller(), block, size).map_or(Next::Forward, or_out_of_memory),
    }
}

/// libc builds it on `realloc`, which is what a program with its own malloc relies on.
pub fn resize_array(call: &Invocation, block: usize, count: usize, size: usize) -> Next {
    let is_plain = is_ours(call) && !allocators::is_replaced();
    if is_plain { resize(call, block, count.saturating_mul(size)) } else { Next::Forward }
}

pub fn release(call: &Invocation, block: usize, claim: Claim) -> Next {
    let was_ours = malloc::free(&call.hook().call, call.caller(), block, claim);
    if was_ours { Next::Return(0) } else { Next::Forward }
}

pub fn memalign(call: &Invocation, alignment: usize, size: usize) -> Next {
    if alignment.checked_next_power_of_two().is_none() {
        sys::set_errno(libc::EINVAL);
        return Next::Return(0);
    }
    serve(call, size, alignment, false)
}

/// Before 2.38, glibc's is `memalign` under another name.
pub fn aligned_alloc(call: &Invocation, alignment: usize, size: usize) -> Next {
    if !alignment.is_power_of_two() && relatives::is_libc_at_least(38) && is_ours(call) {
        sys::set_errno(libc::EINVAL);
        return Next::Return(0);
    }
    memalign(call, alignment, size)
}

pub fn posix_memalign(call: &Invocation, result: Pointer, alignment: usize, size: usize) -> Next {
    if !is_ours(call) {
        return Next::Forward;
    } else if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return Next::Return(libc::EINVAL as usize);
    }
    let block = allocate(call, size, alignment, Family::Malloc, false);
    if block == 0 {
        // POSIX does not promise it, but glibc does it.
        sys::set_errno(libc::ENOMEM);
        return Next::Return(libc::ENOMEM as usize);
    }
    result.store(block);
    Next::Return(0)
}

/// The size that was asked for: a program may use whatever this says.
pub fn usable_size(_: &Invocation, block: usize) -> Next {
    table::heap_span_at(block).map_or(Next::Forward, |span| Next::Return(span.room(block)))
}

pub fn trim(call: &Invocation) -> Next {
    let context = lifecycle::enter(call.caller()).filter(|_| allocators::is_ours());
    match context.and_then(|mut context| context.trim()) {
        Some(had_idle) => Next::Return(had_idle.into()),
        None => Next::Forward,
    }
}

/// Fills in `mallinfo`'s ten fields of `width` bytes, to the granule.
pub fn report_usage(call: &Invocation, result: Pointer, width: usize) -> Next {
    let central = if is_ours(call) { CENTRAL.lock() } else { None };
    let Some((used, idle)) = central.map(|central| (central.used_bytes(), central.idle_bytes())) else {
        return Next::Forward;
    };
    for (index, value) in [used + idle, 0, 0, 0, 0, 0, 0, used, idle, idle].into_iter().enumerate() {
        result.offset(index * width).copy_from_slice(&value.to_le_bytes()[..width]);
    }
    Next::Return(result.address())
}
