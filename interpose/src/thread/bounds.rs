//! The fast answer to "does this access fit": the heap's table, or a memory of accesses off the heap
//! that have been judged before. A wrong yes would only miss a bug; every no is looked into.

use std::ops::Range;

use cutrace_format::finding::Access;

use crate::arch::{Registers, WORD};
use crate::env::locals;
use crate::heap::table::{self, MODULE};
use crate::sys::sets::Sets;
use crate::sys::table::{SPREAD, Table};

/// An access from one call site to one address.
#[derive(Clone, Copy, Default)]
struct JudgedAccess {
    key: u64,
    length: u32,
    /// The buffer's frame is the same one if this word above the caller's stack pointer is.
    words_up: u16,
    return_address: u16,
}

/// Part of a module in which every access may reach `end`.
#[derive(Clone, Copy, Default)]
struct GlobalRange {
    start: usize,
    length: u32,
    /// It is the gap between symbols, not a variable.
    is_open: bool,
    /// Writes are still to be offered to the reader.
    reads_only: bool,
}

pub struct BoundsCache {
    accesses: Sets<JudgedAccess>,
    ranges: Sets<GlobalRange>,
    /// The longest extent that has been offered to the reader, by call site and place.
    pub extents: Table<usize>,
}

#[inline(always)]
fn access_key(caller: Registers, address: usize, access: Access) -> u64 {
    (caller.pc as u64 ^ (caller.sp as u64) << 24).wrapping_mul(SPREAD) ^ address as u64 ^ (access as u64) << 63
}

#[inline(always)]
fn range_key(address: usize) -> u64 {
    address as u64 >> 5
}

impl BoundsCache {
    pub fn new() -> Self {
        Self { accesses: Sets::new(), ranges: Sets::new(), extents: Table::new() }
    }

    pub fn forget(&mut self) {
        *self = Self::new();
    }

    /// `stack` is the thread's own.
    #[inline(always)]
    pub fn fits(&self, caller: Registers, stack: &Range<usize>, access: Access, address: usize, length: usize) -> bool {
        match table::span_aliasing(address) {
            Some(span) if span.holds(address, length) => true,
            None if !stack.contains(&address) => true,
            Some(span) if std::ptr::eq(span, &MODULE) && self.fits_range(access, address, length) => true,
            _ => self.fits_as_before(caller, access, address, length),
        }
    }

    #[inline(always)]
    fn fits_range(&self, access: Access, address: usize, length: usize) -> bool {
        self.ranges.any(
            range_key(address),
            #[inline(always)]
            |range| {
                let room = (range.length as usize).saturating_sub(address.wrapping_sub(range.start));
                room != 0 && (range.is_open || length <= room) && (access == Access::Read || !range.reads_only)
            },
        )
    }

    #[inline(always)]
    fn fits_as_before(&self, caller: Registers, access: Access, address: usize, length: usize) -> bool {
        let key = access_key(caller, address, access);
        self.accesses.any(
            key,
            #[inline(always)]
            |judged| {
                let word = caller.sp - WORD + WORD * usize::from(judged.words_up);
                // SAFETY: the entry was made at this stack pointer, for a word between it and the stack's top.
                let is_same_frame =
                    || judged.words_up == 0 || unsafe { (word as *const u16).read_volatile() } == judged.return_address;
                judged.key == key && length <= judged.length as usize && is_same_frame()
            },
        )
    }

    /// `owner` is the frame that holds the buffer, on the thread's own stack.
    pub fn remember_access(
        &mut self,
        caller: Registers,
        owner: Option<Registers>,
        access: Access,
        address: usize,
        length: usize,
    ) {
        let owner = owner.unwrap_or(caller);
        let Ok(words_up) = u16::try_from(owner.sp.wrapping_sub(caller.sp) / WORD) else { return };
        if words_up != 0 && !(locals::is_in_live_frame(caller.sp) && locals::is_in_live_frame(owner.sp)) {
            return;
        }
        let key = access_key(caller, address, access);
        let length = length.try_into().unwrap_or(u32::MAX);
        self.accesses.put(key, JudgedAccess { key, length, words_up, return_address: owner.pc as u16 });
    }

    pub fn remember_variable(&mut self, address: usize, variable: Range<usize>) {
        let length = variable.len().try_into().unwrap_or(0);
        self.ranges
            .put(range_key(address), GlobalRange { start: variable.start, length, is_open: false, reads_only: false });
    }

    pub fn remember_gap(&mut self, address: usize, gap: Range<usize>, reads_only: bool) {
        let length = gap.len().try_into().unwrap_or(0);
        self.ranges.put(range_key(address), GlobalRange { start: gap.start, length, is_open: true, reads_only });
    }
}
