//! Takes the place of a shared jemalloc, tcmalloc or mimalloc, so that the program's heap is checked.
//!
//! Such a library has calls of its own, such as `sdallocx`, that would be given our blocks. They are redirected to
//! hooks, which serve ours and pass on the library's. Its other calls, for options and statistics, stay as they are.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

use crate::env::{caveats, config, identity};
use crate::loader::redirect;
use crate::loader::symbols::{self, Object};
use crate::sys::file;

struct Library {
    /// How its file's name starts. Another library that embeds the allocator calls it directly, out of our sight.
    file: &'static str,
    /// A function that only it has.
    mark: &'static CStr,
    /// How the names of its functions start.
    functions: &'static [&'static str],
    /// Those of them that work beside our heap without a hook.
    harmless: &'static [&'static str],
    /// The variables, with a part of their value, that turn on a tool which watches its own heap.
    tools: &'static [(&'static str, &'static str)],
    /// Whether `realloc` to 0 bytes gives a block.
    keeps_empty_blocks: bool,
}

const JEMALLOC: Library = Library {
    file: "libjemalloc",
    mark: c"mallctl",
    functions: &[],
    harmless: &[],
    tools: &[("MALLOC_CONF", "prof:true")],
    keeps_empty_blocks: false,
};

const TCMALLOC: Library = Library {
    file: "libtcmalloc",
    mark: c"tc_malloc",
    functions: &["MallocHook_", "HeapProfiler", "_ZN15HeapLeakChecker", "_ZN10MallocHook"],
    harmless: &[],
    tools: &[("HEAPPROFILE", ""), ("HEAPCHECK", ""), ("TCMALLOC_SAMPLE_PARAMETER", "")],
    keeps_empty_blocks: false,
};

#[rustfmt::skip]
const MIMALLOC: Library = Library {
    file: "libmimalloc",
    mark: c"mi_malloc",
    functions: &["mi_"],
    harmless: &[
        "mi_arena_", "mi_calloc", "mi_collect", "mi_debug_", "mi_dupenv_s", "mi_heap_alloc_new",
        "mi_heap_calloc", "mi_heap_collect", "mi_heap_delete", "mi_heap_destroy", "mi_heap_get_", "mi_heap_malloc",
        "mi_heap_new", "mi_heap_realpath", "mi_heap_str", "mi_heap_zalloc", "mi_is_redirected", "mi_malloc",
        "mi_manage_os_memory", "mi_mbsdup", "mi_option", "mi_process_", "mi_realpath", "mi_register_", "mi_reserve_",
        "mi_stats_", "mi_thread_", "mi_version", "mi_wcsdup", "mi_zalloc",
    ],
    tools: &[],
    keeps_empty_blocks: true,
};

/// tcmalloc's `MallocExtension` gets blocks through the virtual functions in this table.
const EXTENSION_TABLE: &CStr = c"_ZTV22TCMallocImplementation";
const EXTENSION_FUNCTIONS: [&str; 2] = ["MallocExtension_", "_ZN15MallocExtension"];

struct Replaced {
    library: &'static Library,
    addresses: Range<usize>,
}

static REPLACED: OnceLock<Replaced> = OnceLock::new();

pub fn has_happened() -> bool {
    REPLACED.get().is_some()
}

/// Whether this code is the replaced library's. What that allocates for itself must come from its own heap.
pub fn is_inside(code: usize) -> bool {
    REPLACED.get().is_some_and(|replaced| replaced.addresses.contains(&code))
}

pub fn keeps_empty_blocks() -> bool {
    REPLACED.get().is_some_and(|replaced| replaced.library.keeps_empty_blocks)
}

fn starts_with_any(name: &[u8], starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start.as_bytes()))
}

impl Library {
    fn of(object: Object) -> Option<&'static Self> {
        let name = file::base_name(object.name());
        // tcmalloc's debugging build is a checker, with calls of its own.
        let is_checker = name.windows(6).any(|part| part == b"_debug");
        let is_it =
            |library: &&Self| name.starts_with(library.file.as_bytes()) && object.dynamic().defines(library.mark);
        [&JEMALLOC, &TCMALLOC, &MIMALLOC].into_iter().find(is_it).filter(|_| !is_checker)
    }

    /// What the program uses that cannot work on our heap.
    fn obstacle(&self, allocator: Object, hooked: &[&CStr]) -> Option<String> {
        let is_set = |(variable, part): &&(&str, &str)| {
            let mut values = identity::environment().filter_map(|entry| identity::value_of(entry, variable));
            values.any(|value| !value.is_empty() && String::from_utf8_lossy(value).contains(part))
        };
        if let Some((variable, _)) = self.tools.iter().find(is_set) {
            return Some(format!("{variable} is set"));
        }
        let hides_extension = !allocator.dynamic().defines(EXTENSION_TABLE);
        let needs_its_heap = |name: &&CStr| {
            let text = name.to_bytes();
            let is_its_own = starts_with_any(text, self.functions) && !starts_with_any(text, self.harmless);
            (is_its_own || hides_extension && starts_with_any(text, &EXTENSION_FUNCTIONS))
                && allocator.dynamic().defines(name)
                && !hooked.contains(name)
        };
        symbols::objects().find_map(|user| {
            let user = user.dynamic();
            let import = user.imported_names().find(needs_its_heap)?;
            Some(format!("the program uses {}", import.to_string_lossy()))
        })
    }
}

/// Takes over from `allocator`, the object whose malloc comes after ours, if it can. `standard` has the names of
/// the C library's allocation functions.
pub fn attempt(allocator: Object, standard: &[&CStr]) -> bool {
    let Some(library) = Library::of(allocator).filter(|_| !config::get().later_options.keep_allocator) else {
        return false;
    };
    let (Some(ours), Some(image)) = (symbols::own_object().map(Object::dynamic), allocator.image()) else {
        return false;
    };
    let hooked: Vec<_> = ours.names_of_version(Some(redirect::HIDDEN_VERSION)).collect();
    if let Some(obstacle) = library.obstacle(allocator, &hooked) {
        caveats::note_lasting(&format!("{} was left in charge of the heap, because {obstacle}", library.file));
        return false;
    }
    let _ = REPLACED.set(Replaced { library, addresses: image.range() });
    let operators = ours.names_of_version(None).filter(|name| starts_with_any(name.to_bytes(), &["_Zn", "_Zd"]));
    // Where two names are one function, a reference gets the hook of the later one.
    redirect::symbols(allocator, standard.iter().copied().chain(operators).chain(hooked));
    redirect::references(allocator, EXTENSION_TABLE);
    true
}
