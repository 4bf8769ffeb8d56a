//! Tells a code object from an earlier one at the same address.
//!
//! What is known of a frame is remembered by its code's address, and the interpreter reuses those out of the
//! library's sight: each `exec` of a loop may get the same one. So the destructor of code objects is wrapped, and
//! counts their ends by address. That is the only change that reading frames makes to the interpreter.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::layout::TYPE_DEALLOCATOR;
use crate::loader::symbols::call_address;

/// Addresses that share a count only make each other's frames be read again.
static ENDS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; _];
static ALL_ENDS: AtomicU32 = AtomicU32::new(0);
static DESTRUCTOR: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn ends_at(code: usize) -> &'static AtomicU32 {
    &ENDS[code / 16 % ENDS.len()]
}

/// Differs for any two code objects that have had this address since [`watch`] was called.
#[inline(always)]
pub fn serial(code: usize) -> u32 {
    ends_at(code).load(Relaxed)
}

/// Changes whenever a code object ends.
#[inline(always)]
pub fn all_ends() -> u32 {
    ALL_ENDS.load(Relaxed)
}

/// # Safety
/// As for the destructor that it stands in for.
unsafe extern "C" fn destroy(code: usize) {
    ends_at(code).fetch_add(1, Relaxed);
    ALL_ENDS.fetch_add(1, Relaxed);
    // SAFETY: it was stored before this function was put in its place, and gets its own argument.
    unsafe { call_address(DESTRUCTOR.load(Acquire), [code]) };
}

/// # Safety
/// `code_type` is the `PyCode_Type` of the running interpreter, which lies at `interpreter`.
pub unsafe fn watch(code_type: usize, interpreter: &Range<usize>) {
    // SAFETY: a static type is writable, and the interpreter only reads this field.
    let field = unsafe { AtomicUsize::from_ptr((code_type + TYPE_DEALLOCATOR) as *mut usize) };
    let (ours, current) = (destroy as *const () as usize, field.load(Acquire));
    // What has replaced ours may be another tool's wrapper, which calls ours.
    if current != ours && (DESTRUCTOR.load(Acquire) == 0 || interpreter.contains(&current)) {
        DESTRUCTOR.store(current, Release);
        // Another thread may be doing the same.
        let _ = field.compare_exchange(current, ours, AcqRel, Acquire);
    }
}
