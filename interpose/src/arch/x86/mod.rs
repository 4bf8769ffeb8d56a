//! What x86-64 and i386 have in common.

pub mod instruction;
mod steps;
pub mod stores;
pub mod vector;
#[macro_use]
pub mod wide;

#[cfg(target_arch = "x86")]
use std::arch::x86 as intrinsics;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as intrinsics;

use super::{Registers, WORD};

pub const PAGE: usize = 4096;
pub const CACHE_LINE: usize = 64;

/// The longest call instruction, without prefixes.
pub const CALL_BYTES: usize = 7;

/// Whether `code` can end in a call, so that the address after it can be a return address.
pub fn ends_in_call(code: &[u8; CALL_BYTES]) -> bool {
    let indirect = |length: usize| code[CALL_BYTES - length] == 0xff && code[CALL_BYTES - length + 1] & 0x38 == 0x10;
    code[CALL_BYTES - 5] == 0xe8 || [2, 3, 4, 6, 7].into_iter().any(indirect)
}

impl Registers {
    /// The caller of a function whose stack and frame pointers were these on entry.
    ///
    /// # Safety
    /// That function has not returned.
    #[inline(always)]
    pub unsafe fn of_caller(entry_sp: usize, fp: usize) -> Self {
        // SAFETY: the call left its return address there.
        Self { pc: unsafe { *(entry_sp as *const usize) }, sp: entry_sp + WORD, fp }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognises_calls() {
        assert!(ends_in_call(&[0x90, 0x90, 0xe8, 1, 2, 3, 4]));
        assert!(ends_in_call(&[0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xd7]));
        assert!(ends_in_call(&[0x90, 0xff, 0x15, 1, 2, 3, 4]));
        assert!(!ends_in_call(&[0x90, 0x90, 0x90, 0x90, 0x90, 0xff, 0xe0]));
    }
}
