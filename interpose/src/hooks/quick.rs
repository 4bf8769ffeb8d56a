//! The fast paths of the busiest calls. Each gives up, having changed nothing, unless all is known to be
//! well. Then the row's shape runs in full.

#![forbid(unsafe_code)]

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{self, Read, Write};

use super::boundary::{Pointer, relatives};
use super::malloc;
use super::shapes::locks;
use crate::arch::Registers;
use crate::arch::wide::Wide;
use crate::check::allocators;
use crate::heap::table;
use crate::heap::word::Family;
use crate::thread::context::Occupied;
use crate::trace::call::Call;

/// A call on its fast path.
#[derive(Clone, Copy)]
pub struct Quick {
    pub call: &'static Call,
    pub caller: Registers,
    pub wide: Wide,
    /// A fortified call's size of its destination, or `usize::MAX`.
    pub room: usize,
}

impl Quick {
    /// A quick row has `[room]` only if all of its symbols do.
    #[inline(always)]
    pub fn is_fortified(&self) -> bool {
        true
    }

    #[inline(always)]
    pub fn set_room(&mut self, room: usize) {
        self.room = room;
    }
}

/// Checks and logs `length` bytes at each of one or two addresses.
#[inline(always)]
fn pass<const N: usize>(
    Quick { call, caller, .. }: Quick,
    operation: Operation,
    sides: [(Access, Pointer); N],
    length: usize,
) -> Option<()> {
    let state = &mut *Occupied::own(caller.sp)?;
    let (first_access, first) = (sides[0].0, sides[0].1.address());
    let (second_access, second) = (sides[N - 1].0, sides[N - 1].1.address());
    let fits = state.bounds.fits(caller, state.stacks.own(), first_access, first, length)
        && (N == 1 || state.bounds.fits(caller, state.stacks.own(), second_access, second, length));
    if !fits && length != 0 {
        return None;
    }
    let second = if N == 2 { second } else { 0 };
    state.log_quickly(call, operation, caller.pc, [first, second, length]);
    Some(())
}

#[inline(always)]
pub fn transfer(quick: Quick, operation: Operation, to: Pointer, from: Pointer, length: usize) -> Option<usize> {
    let is_just_after = |one: Pointer, other: Pointer| one.address().wrapping_sub(other.address()) < length;
    if length > quick.room || operation == Operation::Copy && (is_just_after(to, from) || is_just_after(from, to)) {
        return None;
    }
    pass(quick, operation, [(Write, to), (Read, from)], length)?;
    Some(to.copy_from(from, length))
}

#[inline(always)]
pub fn memset(quick: Quick, to: Pointer, byte: u8, length: usize) -> Option<usize> {
    if length > quick.room {
        return None;
    }
    pass(quick, Operation::Write, [(Write, to)], length)?;
    to.fill(byte, length);
    Some(to.address())
}

#[inline(always)]
pub fn memcmp(quick: Quick, left: Pointer, right: Pointer, length: usize) -> Option<usize> {
    pass(quick, Operation::Compare, [(Read, left), (Read, right)], length)?;
    Some(left.compare(right, length) as usize)
}

#[inline(always)]
pub fn strlen(quick: Quick, string: Pointer) -> Option<usize> {
    let length = string.as_string().count_bytes();
    pass(quick, Operation::Read, [(Read, string)], length + 1)?;
    Some(length)
}

#[inline(always)]
pub fn strcpy(quick: Quick, to: Pointer, from: Pointer) -> Option<usize> {
    transfer(quick, Operation::Copy, to, from, from.as_string().count_bytes() + 1)
}

#[inline(always)]
pub fn strncmp(quick: Quick, left: Pointer, right: Pointer, most: usize) -> Option<usize> {
    let same = left.common_prefix(right, most);
    pass(quick, Operation::Compare, [(Read, left), (Read, right)], most.min(same + 1))?;
    let byte = |string: Pointer| i32::from(string.offset(same).load::<u8>());
    Some(if same == most { 0 } else { (byte(left) - byte(right)) as usize })
}

#[inline(always)]
pub fn strchr(quick: Quick, string: Pointer, wanted: i32) -> Option<usize> {
    let stop = relatives::strchrnul(string, wanted);
    let found: u8 = stop.load();
    pass(quick, Operation::Read, [(Read, string)], stop.address() - string.address() + 1)?;
    Some(if found == wanted as u8 { stop.address() } else { 0 })
}

#[inline(always)]
pub fn memchr(quick: Quick, start: Pointer, wanted: i32, length: usize) -> Option<usize> {
    let found = relatives::memchr(start, wanted, length);
    let searched = if found.is_null() { length } else { found.address() - start.address() + 1 };
    pass(quick, Operation::Read, [(Read, start)], searched)?;
    Some(found.address())
}

#[inline(always)]
pub fn fputs(quick: Quick, string: Pointer, stream: Pointer) -> Option<usize> {
    strlen(quick, string)?;
    Some(relatives::fputs(string, stream) as usize)
}

/// Checks a `T` that the call fills unless the pointer is null. Such an access is not logged.
#[inline(always)]
fn has_room_for<T>(Quick { caller, .. }: Quick, to: Pointer) -> Option<()> {
    if to.is_null() {
        return Some(());
    }
    let state = Occupied::own(caller.sp)?;
    state.bounds.fits(caller, state.stacks.own(), Write, to.address(), size_of::<T>()).then_some(())
}

#[inline(always)]
pub fn time(quick: Quick, now: Pointer) -> Option<usize> {
    has_room_for::<libc::time_t>(quick, now)?;
    Some(relatives::time(now) as usize)
}

#[inline(always)]
pub fn time_of_day(quick: Quick, now: Pointer, zone: Pointer) -> Option<usize> {
    has_room_for::<libc::timeval>(quick, now)?;
    has_room_for::<[i32; 2]>(quick, zone)?;
    Some(relatives::gettimeofday(now, zone) as usize)
}

#[inline(always)]
pub fn clock_time(quick: Quick, clock: i32, now: Pointer) -> Option<usize> {
    has_room_for::<libc::timespec>(quick, now)?;
    Some(relatives::clock_gettime(clock, now) as usize)
}

#[inline(always)]
pub fn lock(_: Quick, mutex: Pointer) -> Option<usize> {
    if locks::is_stale(mutex) { None } else { Some(relatives::pthread_mutex_lock(mutex)) }
}

#[inline(always)]
pub fn unlock(_: Quick, mutex: Pointer) -> Option<usize> {
    if locks::is_stale(mutex) { None } else { Some(relatives::pthread_mutex_unlock(mutex)) }
}

#[inline(always)]
pub fn malloc(quick: Quick, size: usize) -> Option<usize> {
    malloc::try_allocate(quick, size, Family::Malloc)
}

#[inline(always)]
pub fn calloc(quick: Quick, count: usize, size: usize) -> Option<usize> {
    malloc::try_allocate_zeroed(quick, count.checked_mul(size)?)
}

#[inline(always)]
pub fn realloc(quick: Quick, block: usize, size: usize) -> Option<usize> {
    if block == 0 { malloc(quick, size) } else { malloc::try_reallocate(quick, block, size) }
}

#[inline(always)]
pub fn free(quick: Quick, block: usize) -> Option<usize> {
    malloc::try_free(quick, block, Family::Malloc, None)
}

#[inline(always)]
pub fn usable_size(_: Quick, block: usize) -> Option<usize> {
    table::span_at(block).map(|span| span.room(block)).filter(|room| *room != 0)
}

#[inline(always)]
pub fn new(quick: Quick, family: Family, size: usize) -> Option<usize> {
    if allocators::is_operator_new_ours() { malloc::try_allocate(quick, size, family) } else { None }
}

#[inline(always)]
pub fn delete(quick: Quick, family: Family, block: usize, size: Option<usize>) -> Option<usize> {
    if allocators::is_operator_new_ours() { malloc::try_free(quick, block, family, size) } else { None }
}
