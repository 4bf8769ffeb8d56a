//! The malloc family.

use crate::arch::PAGE;
use crate::check::allocators;
use crate::heap::central::CENTRAL;
use crate::heap::word::Family;
use crate::heap::{MINIMUM_ALIGNMENT, Request, table};
use crate::hooks::quick::Quick;
use crate::hooks::{Behaviour, Invocation, Next, malloc};
use crate::lifecycle;
use crate::sys;

#[inline(always)]
pub unsafe fn quick_malloc(quick: Quick, [size, ..]: [usize; 4]) -> Option<usize> {
    malloc::try_allocate(quick, size, Family::Malloc)
}

#[inline(always)]
pub unsafe fn quick_calloc(quick: Quick, [count, size, ..]: [usize; 4]) -> Option<usize> {
    let size = count.checked_mul(size)?;
    // SAFETY: the block is new, and this large.
    malloc::try_allocate(quick, size, Family::Malloc)
        .inspect(|block| unsafe { (*block as *mut u8).write_bytes(0, size) })
}

#[inline(always)]
pub unsafe fn quick_free(quick: Quick, [address, ..]: [usize; 4]) -> Option<usize> {
    malloc::try_free(quick, address, Family::Malloc, None)
}

#[inline(always)]
pub unsafe fn quick_realloc(quick: Quick, [address, size, ..]: [usize; 4]) -> Option<usize> {
    if address == 0 {
        malloc::try_allocate(quick, size, Family::Malloc)
    } else {
        malloc::try_reallocate(quick, address, size)
    }
}

/// Whether the call is ours to serve. That is known only after start-up, which this may be the cause of.
pub fn is_ours(call: &Invocation) -> bool {
    drop(lifecycle::enter(call.caller));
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
    malloc::allocate(&call.hook().call, call.caller, Request { size, alignment, family, stack: 0, zeroed })
}

fn serve(call: &Invocation, size: usize, alignment: usize, zeroed: bool) -> Next {
    if is_ours(call) {
        or_out_of_memory(allocate(call, size, alignment, Family::Malloc, zeroed))
    } else {
        Next::Forward
    }
}

fn resize(call: &Invocation, address: usize, size: usize) -> Next {
    match (address, size) {
        (0, _) => serve(call, size, 0, false),
        (_, 0) => release(call, Family::Malloc, None),
        _ => malloc::reallocate(&call.hook().call, call.caller, address, size).map_or(Next::Forward, or_out_of_memory),
    }
}

pub fn release(call: &Invocation, family: Family, size: Option<usize>) -> Next {
    if malloc::free(&call.hook().call, call.caller, call.args[0], family, size) {
        Next::Return(0)
    } else {
        Next::Forward
    }
}

pub const MALLOC: Behaviour = Behaviour::new(|call| serve(call, call.args[0], 0, false));
pub const CALLOC: Behaviour = Behaviour::new(|call| serve(call, call.args[0].saturating_mul(call.args[1]), 0, true));
pub const REALLOC: Behaviour = Behaviour::new(|call| resize(call, call.args[0], call.args[1]));
pub const FREE: Behaviour = Behaviour::new(|call| release(call, Family::Malloc, None));
pub const VALLOC: Behaviour = Behaviour::new(|call| serve(call, call.args[0], PAGE, false));
pub const PVALLOC: Behaviour =
    Behaviour::new(|call| serve(call, call.args[0].checked_next_multiple_of(PAGE).unwrap_or(usize::MAX), PAGE, false));

/// libc builds it on `realloc`, which is what a program with its own malloc relies on.
pub const REALLOCARRAY: Behaviour = Behaviour::new(|call| {
    let is_plain = is_ours(call) && !allocators::is_replaced();
    if is_plain { resize(call, call.args[0], call.args[1].saturating_mul(call.args[2])) } else { Next::Forward }
});

pub const MEMALIGN: Behaviour = Behaviour::new(|call| {
    if call.args[0].checked_next_power_of_two().is_none() {
        sys::set_errno(libc::EINVAL);
        return Next::Return(0);
    }
    serve(call, call.args[1], call.args[0], false)
});

pub const POSIX_MEMALIGN: Behaviour = Behaviour::new(|call| {
    let [result, alignment, size, ..] = call.args;
    if !is_ours(call) {
        return Next::Forward;
    } else if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return Next::Return(libc::EINVAL as usize);
    }
    let block = allocate(call, size, alignment, Family::Malloc, false);
    if block == 0 {
        return Next::Return(libc::ENOMEM as usize);
    }
    call.copy(result, &raw const block as usize, size_of::<usize>());
    Next::Return(0)
});

/// The size that was asked for: a program may use whatever this says.
pub const USABLE_SIZE: Behaviour = Behaviour::new(|call| {
    table::heap_span_at(call.args[0]).map_or(Next::Forward, |span| Next::Return(span.room(call.args[0])))
});

#[inline(always)]
pub unsafe fn quick_usable_size(_: Quick, [address, ..]: [usize; 4]) -> Option<usize> {
    table::span_at(address).map(|span| span.room(address)).filter(|room| *room != 0)
}

pub const TRIM: Behaviour = Behaviour::new(|call| {
    let context = lifecycle::enter(call.caller).filter(|_| allocators::is_ours());
    match context.and_then(|mut context| context.trim()) {
        Some(had_idle) => Next::Return(had_idle.into()),
        None => Next::Forward,
    }
});

/// Fills in `mallinfo`'s ten fields of `width` bytes, to the granule. The result's address is a hidden first argument.
fn report_usage(call: &Invocation, width: usize) -> Next {
    let Some((used, idle)) =
        is_ours(call).then(|| CENTRAL.lock()).flatten().map(|central| (central.used_bytes(), central.idle_bytes()))
    else {
        return Next::Forward;
    };
    for (index, value) in [used + idle, 0, 0, 0, 0, 0, 0, used, idle, idle].into_iter().enumerate() {
        call.copy(call.args[0] + index * width, &raw const value as usize, width);
    }
    Next::Return(call.args[0])
}

pub const MALLINFO: Behaviour = Behaviour::new(|call| report_usage(call, size_of::<i32>()));
pub const MALLINFO2: Behaviour = Behaviour::new(|call| report_usage(call, size_of::<usize>()));
