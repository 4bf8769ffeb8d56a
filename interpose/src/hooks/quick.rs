//! The fast paths of the busiest copy and string calls. Each gives up, having changed nothing, unless the
//! access is known to fit. Then the row's behaviour runs in full.
//!
//! # Safety
//! Each function has the contract of the libc function that it is named after.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{self, Read, Write};

use crate::arch::wide::Wide;
use crate::arch::{Registers, vector};
use crate::loader::symbols::real;
use crate::thread::context::Occupied;
use crate::trace::call::Call;

type Args = [usize; 4];

/// A call on its fast path.
#[derive(Clone, Copy)]
pub struct Quick {
    pub call: &'static Call,
    pub caller: Registers,
    pub wide: Wide,
}

/// Checks and logs `length` bytes at each of one or two addresses.
#[inline(always)]
fn pass<const N: usize>(
    Quick { call, caller, .. }: Quick,
    operation: Operation,
    sides: [(Access, usize); N],
    length: usize,
) -> Option<()> {
    let state = &mut *Occupied::own(caller.sp)?;
    let ((first_access, first), (second_access, second)) = (sides[0], sides[N - 1]);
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
unsafe fn transfer(quick: Quick, operation: Operation, to: usize, from: usize, length: usize) -> Option<usize> {
    if operation == Operation::Copy && (to.wrapping_sub(from) < length || from.wrapping_sub(to) < length) {
        return None;
    }
    pass(quick, operation, [(Write, to), (Read, from)], length)?;
    // SAFETY: see the module.
    Some(unsafe {
        if vector::move_short(to, from, length) {
            to
        } else {
            libc::memmove(to as *mut _, from as *const _, length) as usize
        }
    })
}

#[inline(always)]
pub unsafe fn memcpy(quick: Quick, [to, from, length, _]: Args) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { transfer(quick, Operation::Copy, to, from, length) }
}

#[inline(always)]
pub unsafe fn memmove(quick: Quick, [to, from, length, _]: Args) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { transfer(quick, Operation::Move, to, from, length) }
}

#[inline(always)]
pub unsafe fn memset(quick: Quick, [to, byte, length, _]: Args) -> Option<usize> {
    pass(quick, Operation::Write, [(Write, to)], length)?;
    // SAFETY: see the module.
    unsafe { (to as *mut u8).write_bytes(byte as u8, length) };
    Some(to)
}

macro_rules! fortified {
    ($($name:ident = $plain:ident;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name(quick: Quick, args: Args) -> Option<usize> {
            // SAFETY: see the module.
            if args[2] <= args[3] { unsafe { $plain(quick, args) } } else { None }
        }
    )*};
}

fortified! {
    memcpy_chk = memcpy;
    memmove_chk = memmove;
    memset_chk = memset;
}

#[inline(always)]
pub unsafe fn memcmp(quick: Quick, [left, right, length, _]: Args) -> Option<usize> {
    pass(quick, Operation::Compare, [(Read, left), (Read, right)], length)?;
    // SAFETY: see the module.
    Some(unsafe { libc::memcmp(left as *const _, right as *const _, length) } as usize)
}

#[inline(always)]
pub unsafe fn strlen(quick: Quick, [text, ..]: Args) -> Option<usize> {
    // SAFETY: see the module.
    let length = unsafe { libc::strlen(text as *const _) };
    pass(quick, Operation::Read, [(Read, text)], length + 1).map(|()| length)
}

#[inline(always)]
pub unsafe fn strcpy(quick: Quick, [to, from, ..]: Args) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { transfer(quick, Operation::Copy, to, from, libc::strlen(from as *const _) + 1) }
}

#[inline(always)]
pub unsafe fn strncmp(quick: Quick, [left, right, most, _]: Args) -> Option<usize> {
    // SAFETY: see the module.
    let same = unsafe { vector::common_prefix(left, right, most) };
    pass(quick, Operation::Compare, [(Read, left), (Read, right)], most.min(same + 1))?;
    // SAFETY: both strings reach this far.
    let byte = |text: usize| i32::from(unsafe { *((text + same) as *const u8) });
    Some(if same == most { 0 } else { (byte(left) - byte(right)) as usize })
}

#[inline(always)]
pub unsafe fn strcmp(quick: Quick, [left, right, ..]: Args) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { strncmp(quick, [left, right, usize::MAX, 0]) }
}

#[inline(always)]
pub unsafe fn strchr(quick: Quick, [text, wanted, ..]: Args) -> Option<usize> {
    // SAFETY: see the module. The search stops at a byte of the string.
    let (stop, found) = unsafe {
        let stop = real!(c"strchrnul").call([text, wanted]);
        (stop, *(stop as *const u8))
    };
    pass(quick, Operation::Read, [(Read, text)], stop - text + 1).map(|()| if found == wanted as u8 { stop } else { 0 })
}

#[inline(always)]
pub unsafe fn memchr(quick: Quick, [start, wanted, length, _]: Args) -> Option<usize> {
    // SAFETY: see the module.
    let found = unsafe { real!(c"memchr").call([start, wanted, length]) };
    pass(quick, Operation::Read, [(Read, start)], if found == 0 { length } else { found - start + 1 }).map(|()| found)
}
