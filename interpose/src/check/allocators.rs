//! Whose allocator the process uses. A program that brings its own malloc or operator new keeps it, unless that
//! is a library whose place `takeover` can take.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_format::record::Caveat;

use super::{frees, takeover};
use crate::env::{caveats, identity};
use crate::loader::redirect;
use crate::loader::symbols::{self, Object};
use crate::thread::state;

/// What `RTLD_DEEPBIND` or a lookup in libc's handle would otherwise find in libc.
const LIBC_NAMES: [&CStr; 19] = [
    c"malloc",
    c"calloc",
    c"realloc",
    c"reallocarray",
    c"free",
    c"cfree",
    c"memalign",
    c"aligned_alloc",
    c"posix_memalign",
    c"valloc",
    c"pvalloc",
    c"malloc_usable_size",
    c"__libc_malloc",
    c"__libc_calloc",
    c"__libc_realloc",
    c"__libc_free",
    c"__libc_memalign",
    c"__libc_valloc",
    c"__libc_pvalloc",
];
/// The forms that the standard has all other forms of new and delete call, and their likeliest companions.
const OPERATORS: [&CStr; 10] = [
    operator!("_Znw"),
    operator!("_Zna"),
    c"_ZdlPv",
    c"_ZdaPv",
    operator!("_ZdlPv"),
    operator!("_ZdaPv"),
    operator!("_Znw", "RKSt9nothrow_t"),
    operator!("_Zna", "RKSt9nothrow_t"),
    operator!("_Znw", "St11align_val_t"),
    c"_ZdlPvSt11align_val_t",
];
/// A program that replaces only some of these may build them on any other form.
const OTHER_ALIGNED_OPERATORS: [&CStr; 8] = [
    operator!("_Zna", "St11align_val_t"),
    operator!("_Znw", "St11align_val_tRKSt9nothrow_t"),
    operator!("_Zna", "St11align_val_tRKSt9nothrow_t"),
    c"_ZdaPvSt11align_val_t",
    operator!("_ZdlPv", "St11align_val_t"),
    operator!("_ZdaPv", "St11align_val_t"),
    c"_ZdlPvSt11align_val_tRKSt9nothrow_t",
    c"_ZdaPvSt11align_val_tRKSt9nothrow_t",
];

static PASSES_MALLOC_ON: AtomicBool = AtomicBool::new(false);
static IS_REPLACED: AtomicBool = AtomicBool::new(false);
static PASSES_NEW_ON: AtomicBool = AtomicBool::new(false);

/// False when our malloc only forwards to another library's.
#[inline]
pub fn is_ours() -> bool {
    !PASSES_MALLOC_ON.load(Relaxed)
}

/// Whether the program has its own malloc. If that is in the executable, it may still call ours.
pub fn is_replaced() -> bool {
    IS_REPLACED.load(Relaxed)
}

#[inline]
pub fn is_operator_new_ours() -> bool {
    !PASSES_NEW_ON.load(Relaxed)
}

fn name_of(object: Object) -> Vec<u8> {
    if object.name().is_empty() { identity::executable() } else { object.name().to_vec() }
}

pub fn detect() {
    let mut mallocs = symbols::objects().filter(|object| object.dynamic().defines(c"malloc"));
    let is_ours_first = mallocs.next().is_some_and(Object::is_ours);
    let replaced = mallocs.next().filter(|next| is_ours_first && takeover::attempt(*next, &LIBC_NAMES));
    let first_with = |names: &[&CStr]| {
        symbols::objects()
            .filter(|object| !object.is_ours() && Some(*object) != replaced)
            .find(|object| names.iter().any(|name| object.dynamic().defines(name)))
    };
    if let Some(other) = first_with(&[c"malloc"]).filter(|object| !object.is_libc() && replaced.is_none()) {
        caveats::note(Caveat::OwnMalloc(name_of(other)));
        IS_REPLACED.store(true, Relaxed);
        PASSES_NEW_ON.store(true, Relaxed);
    }
    // An allocator library has entry points of its own, such as `sdallocx`, that must get its own blocks.
    let next = symbols::objects_after_ours().find(|object| object.dynamic().defines(c"malloc"));
    PASSES_MALLOC_ON.store(replaced.is_none() && next.is_some_and(|object| !object.is_libc()), Relaxed);
    if !is_ours() {
        state::forgo_quick_allocation();
    }

    let is_standard_library =
        |object: &Object| object.dynamic().defines(c"_ZSt15get_new_handlerv") && !object.name().is_empty();
    if let Some(other) = first_with(&OPERATORS).filter(|object| !is_standard_library(object))
        && !PASSES_NEW_ON.swap(true, Relaxed)
    {
        caveats::note(Caveat::OwnOperatorNew(name_of(other)));
    }
    if first_with(&OTHER_ALIGNED_OPERATORS).is_some_and(|object| !is_standard_library(&object)) {
        frees::expect_mixed_families();
    }
}

pub fn is_allocator_name(name: &CStr) -> bool {
    LIBC_NAMES.contains(&name)
}

/// Called before anything that looks symbols up in libc directly.
pub fn expect_direct_lookups() {
    static REDIRECTED: AtomicBool = AtomicBool::new(false);
    if is_ours()
        && !REDIRECTED.load(Relaxed)
        && let Some(libc) = symbols::objects_after_ours().find(|object| object.is_libc())
    {
        redirect::symbols(libc, LIBC_NAMES.into_iter());
        REDIRECTED.store(true, Relaxed);
    }
}

/// A deeply bound plugin also gets the C++ library's operators instead of ours.
pub fn expect_deep_binding() {
    expect_direct_lookups();
    frees::expect_mixed_families();
}

/// Whether glibc's own allocator has been used after all, so that an unknown pointer may be one of its.
pub fn libc_has_blocks() -> bool {
    static HAS_BLOCKS: AtomicBool = AtomicBool::new(false);
    if !HAS_BLOCKS.load(Relaxed) && symbols::libc_has_heap() {
        HAS_BLOCKS.store(true, Relaxed);
    }
    HAS_BLOCKS.load(Relaxed)
}
