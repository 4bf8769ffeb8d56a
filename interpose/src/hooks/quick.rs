//! The fast paths of the busiest copy and string calls. Each gives up, having changed nothing, unless the
//! access is known to fit and its site is in the chunk's table. Then the row's behaviour runs in full.
//!
//! # Safety
//! Each function has the contract of the libc function that it is named after.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{self, Read, Write};
use cutrace_format::fit;

use crate::arch::{Registers, vector};
use crate::loader::symbols::real;
use crate::process::context::Occupied;
use crate::trace::call::Call;
use crate::trace::events::Action;

type Args = [usize; 4];

/// Checks and logs `length` bytes at each of one or two addresses.
#[inline(always)]
fn pass<const N: usize>(
    call: &'static Call,
    caller: Registers,
    operation: Operation,
    sides: [(Access, usize); N],
    length: usize,
) -> Option<()> {
    let mut work = Occupied::own(caller.sp)?;
    let ((first_access, first), (second_access, second)) = (sides[0], sides[N - 1]);
    let fits = work.known.fits(caller, work.stacks.own(), first_access, first, length)
        && (N == 1 || work.known.fits(caller, work.stacks.own(), second_access, second, length));
    let values = [first, if N == 2 { second } else { 0 }, length];
    if (fits || length == 0) && work.events.try_log(Action::new(call, operation), caller.pc, values) {
        Some(())
    } else {
        None
    }
}

#[inline(always)]
unsafe fn transfer(
    call: &'static Call,
    caller: Registers,
    operation: Operation,
    to: usize,
    from: usize,
    length: usize,
) -> Option<usize> {
    if operation == Operation::Copy && fit::overlaps(to as u64, from as u64, length as u64) {
        return None;
    }
    pass(call, caller, operation, [(Write, to), (Read, from)], length)?;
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
pub unsafe fn memcpy(call: &'static Call, [to, from, length, _]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { transfer(call, caller, Operation::Copy, to, from, length) }
}

#[inline(always)]
pub unsafe fn memmove(call: &'static Call, [to, from, length, _]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { transfer(call, caller, Operation::Move, to, from, length) }
}

#[inline(always)]
pub unsafe fn memset(call: &'static Call, [to, byte, length, _]: Args, caller: Registers) -> Option<usize> {
    pass(call, caller, Operation::Write, [(Write, to)], length)?;
    // SAFETY: see the module.
    unsafe { (to as *mut u8).write_bytes(byte as u8, length) };
    Some(to)
}

macro_rules! fortified {
    ($($name:ident = $plain:ident;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name(call: &'static Call, args: Args, caller: Registers) -> Option<usize> {
            // SAFETY: see the module.
            if args[2] <= args[3] { unsafe { $plain(call, args, caller) } } else { None }
        }
    )*};
}

fortified! {
    memcpy_chk = memcpy;
    memmove_chk = memmove;
    memset_chk = memset;
}

#[inline(always)]
pub unsafe fn memcmp(call: &'static Call, [left, right, length, _]: Args, caller: Registers) -> Option<usize> {
    pass(call, caller, Operation::Compare, [(Read, left), (Read, right)], length)?;
    // SAFETY: see the module.
    Some(unsafe { libc::memcmp(left as *const _, right as *const _, length) } as usize)
}

#[inline(always)]
pub unsafe fn strlen(call: &'static Call, [text, ..]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module.
    let length = unsafe { libc::strlen(text as *const _) };
    pass(call, caller, Operation::Read, [(Read, text)], length + 1).map(|()| length)
}

#[inline(always)]
pub unsafe fn strcpy(call: &'static Call, [to, from, ..]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { transfer(call, caller, Operation::Copy, to, from, libc::strlen(from as *const _) + 1) }
}

#[inline(always)]
pub unsafe fn strncmp(call: &'static Call, [left, right, most, _]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module.
    let same = unsafe { vector::common_prefix(left, right, most) };
    pass(call, caller, Operation::Compare, [(Read, left), (Read, right)], most.min(same + 1))?;
    // SAFETY: both strings reach this far.
    let byte = |text: usize| i32::from(unsafe { *((text + same) as *const u8) });
    Some(if same == most { 0 } else { (byte(left) - byte(right)) as usize })
}

#[inline(always)]
pub unsafe fn strcmp(call: &'static Call, [left, right, ..]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module.
    unsafe { strncmp(call, [left, right, usize::MAX, 0], caller) }
}

#[inline(always)]
pub unsafe fn strchr(call: &'static Call, [text, wanted, ..]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module. The search stops at a byte of the string.
    let (stop, found) = unsafe {
        let stop = real!(c"strchrnul").call([text, wanted]);
        (stop, *(stop as *const u8))
    };
    pass(call, caller, Operation::Read, [(Read, text)], stop - text + 1)
        .map(|()| if found == wanted as u8 { stop } else { 0 })
}

#[inline(always)]
pub unsafe fn memchr(call: &'static Call, [start, wanted, length, _]: Args, caller: Registers) -> Option<usize> {
    // SAFETY: see the module.
    let found = unsafe { real!(c"memchr").call([start, wanted, length]) };
    pass(call, caller, Operation::Read, [(Read, start)], if found == 0 { length } else { found - start + 1 })
        .map(|()| found)
}
