//! The pools in which CPython and numpy keep small blocks out of the library's sight, and `--unpool`.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};

use super::code::CodeObject;
use super::layout::LENGTH;
use super::memory::Memory;
use crate::arch::WORD;
use crate::env::{caveats, config, identity, overrides};
use crate::loader::modules::{self, Module};
use crate::loader::symbols::call_address;
use crate::unwind::walk::BlockFinder;

/// A string this short is one of CPython's small objects, which have up to 512 bytes.
const SHORT_STRING: usize = 100;

/// What has been seen so far.
static SEEN: AtomicU8 = AtomicU8::new(0);
const SMALL_OBJECT: u8 = 1;
const POOLED_OBJECT: u8 = 2;
const EXTENSION: u8 = 4;

/// numpy's `PyDataMem_Handler` starts with this name. Its functions come after 128 bytes, and `free` is the last.
const HANDLER_NAME: &[u8] = b"default_allocator\0";
const HANDLER_VERSION: usize = 127;
const HANDLER_FREE: usize = 128 + 4 * WORD;
static NUMPY_FREE: AtomicUsize = AtomicUsize::new(0);

/// Under `--unpool`, has a Python in this process or in a child take every object from `malloc`.
pub fn start() {
    if config::options().unpool {
        let wants_own_checks = identity::getenv("PYTHONMALLOC").is_some_and(|value| value.ends_with(b"debug"));
        overrides::set("PYTHONMALLOC", if wants_own_checks { "malloc_debug" } else { "malloc" }.into());
    }
}

/// Python code cannot stray out of an object, so the pool matters only once there is other code.
fn note(seen: u8) {
    let all = SEEN.fetch_or(seen, Relaxed) | seen;
    if all & POOLED_OBJECT != 0 && all & EXTENSION != 0 {
        caveats::note_lasting(if config::options().unpool {
            "Python kept its pool in spite of --unpool, which hides objects of up to 512 bytes; \
             does it ignore PYTHONMALLOC, as it does under -E and -I?"
        } else {
            "Python's pool hid its small objects, of up to 512 bytes, from the checks of native extensions; \
             --unpool gives each its own bounds"
        });
    }
}

/// Finds out whether the pool is on, from where a code object's file name lies.
pub(super) fn notice_code(code: &CodeObject, block_at: BlockFinder) {
    if SEEN.load(Relaxed) & SMALL_OBJECT != 0 {
        return;
    }
    let name = code.memory.word(code.address, code.layout.file);
    let is_static = || modules::at(name).is_some();
    if code.memory.word(name, LENGTH) <= SHORT_STRING && !is_static() {
        note(SMALL_OBJECT | if block_at(name).is_none() { POOLED_OBJECT } else { 0 });
    }
}

/// Whether a file is an extension module that is not the standard library's, or is `ctypes`.
fn is_foreign_extension(path: &[u8], name: &[u8]) -> bool {
    let has = |text: &[u8], part: &[u8]| text.windows(part.len()).any(|window| window == part);
    let is_extension = has(name, b".cpython-") || name.ends_with(b".abi3.so");
    is_extension && (!has(path, b"/lib-dynload/") || name.starts_with(b"_ctypes."))
}

pub fn notice_module(module: &Module) {
    let name = module.file_name();
    if is_foreign_extension(&module.record.path, name) {
        note(EXTENSION);
    }
    if config::options().unpool && name.starts_with(b"_multiarray_umath.") && bypass_numpys_cache(module).is_none() {
        caveats::note_lasting(
            "numpy kept its cache in spite of --unpool, which hides the use of a freed array of under 1,024 bytes",
        );
    }
}

/// numpy keeps a freed array for reuse if it is told that it is small. This tells it that none is.
///
/// # Safety
/// As for the function that it stands in for.
unsafe extern "C" fn free_at_once(context: usize, block: usize, _size: usize) {
    // SAFETY: it was stored before this function was put in its place, and uses the size for nothing else.
    unsafe { call_address(NUMPY_FREE.load(Acquire), [context, block, 1 << 20]) };
}

/// numpy has no setting for its cache, but from 1.22 on it frees through a table whose layout is public.
fn bypass_numpys_cache(module: &Module) -> Option<()> {
    let is_handler = |start: &usize| {
        Memory::Direct.bytes(*start, HANDLER_NAME.len()).eq(HANDLER_NAME.iter().copied())
            && Memory::Direct.byte(*start, HANDLER_VERSION) == 1
    };
    let starts = |segment: std::ops::Range<usize>| {
        (segment.start.next_multiple_of(WORD)..segment.end.saturating_sub(HANDLER_FREE + WORD - 1)).step_by(WORD)
    };
    let place = module.image.writable_segments().flat_map(starts).find(is_handler)? + HANDLER_FREE;
    if !crate::sys::memory::is_writable(place) {
        return None;
    }
    // SAFETY: an aligned word that the kernel has just written, and that numpy only reads.
    let field = unsafe { AtomicUsize::from_ptr(place as *mut usize) };
    let (ours, current) = (free_at_once as *const () as usize, field.load(Acquire));
    if current != ours {
        // The table is not ready before the module has been relocated.
        module.image.segment_at(current, libc::PF_X)?;
        // A second copy of numpy would need a second wrapper.
        NUMPY_FREE.compare_exchange(0, current, AcqRel, Acquire).ok()?;
        field.store(ours, Release);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::file::base_name;

    #[test]
    fn the_standard_librarys_extensions_do_not_count_but_for_ctypes() {
        let counts = |path: &str| is_foreign_extension(path.as_bytes(), base_name(path.as_bytes()));
        assert!(counts("/v/site-packages/fast.cpython-312-x86_64-linux-gnu.so") && counts("/src/fast.abi3.so"));
        assert!(counts("/usr/lib/python3.11/lib-dynload/_ctypes.cpython-311-x86_64-linux-gnu.so"));
        assert!(!counts("/usr/lib/python3.11/lib-dynload/_json.cpython-311-x86_64-linux-gnu.so"));
        assert!(!counts("/usr/lib/libz.so.1"));
    }
}
