//! The calls of jemalloc, tcmalloc and mimalloc that make or take a block. `check::takeover` leads them here.

use crate::arch::PAGE;
use crate::hooks::shapes::{allocation, other_allocators as other};

/// Rows whose symbols have the version that only a redirection leads to.
macro_rules! redirected_hooks {
    ($($($symbol:literal)|+ ($($parameters:tt)*) => $module:ident::$shape:ident $arguments:tt;)*) => {
        hooks! { $($($symbol "@CUTRACE_REDIRECTED")|+ ($($parameters)*) => $module::$shape $arguments;)* }
    };
}

redirected_hooks! {
    "mallocx" (size, flags) => other::allocate_with_flags(size, flags);
    "mi_malloc" | "mi_malloc_small" | "mi_new" | "mi_new_nothrow" | "tc_malloc" | "tc_malloc_skip_new_handler"
        | "tc_new" | "tc_new_nothrow" | "tc_newarray" | "tc_newarray_nothrow" (size) => other::allocate(size, 0, false);
    "mi_zalloc" | "mi_zalloc_small" (size) => other::allocate(size, 0, true);
    "mi_mallocn" | "mi_new_n" (count, size) => other::allocate_array(count, size, 0, false);
    "mi_calloc" | "tc_calloc" (count, size) => other::allocate_array(count, size, 0, true);
    "mi_malloc_aligned" | "mi_new_aligned" | "mi_new_aligned_nothrow" | "tc_new_aligned" | "tc_new_aligned_nothrow"
        | "tc_newarray_aligned" | "tc_newarray_aligned_nothrow" (size, alignment)
        => other::allocate(size, alignment, false);
    "mi_zalloc_aligned" (size, alignment) => other::allocate(size, alignment, true);
    "mi_calloc_aligned" (count, size, alignment) => other::allocate_array(count, size, alignment, true);
    "mi_memalign" | "mi_aligned_alloc" | "tc_memalign" (alignment, size) => other::allocate(size, alignment, false);
    "mi_posix_memalign" | "tc_posix_memalign" (result, alignment, size)
        => allocation::posix_memalign(result, alignment, size);
    "mi_valloc" | "tc_valloc" (size) => other::allocate(size, PAGE, false);
    "mi_pvalloc" | "tc_pvalloc" (size) => other::whole_pages(size);
    "mi_strdup" (string) => other::duplicate(string, usize::MAX);
    "mi_strndup" (string, most) => other::duplicate(string, most);
    "mi_heap_new" | "mi_heap_new_in_arena" | "mi_heap_get_default" | "mi_heap_get_backing"
        | "mi_malloc_aligned_at" | "mi_zalloc_aligned_at" | "mi_calloc_aligned_at" () => other::in_own_heap();

    "dallocx" | "sdallocx" | "mi_free" | "mi_cfree" | "mi_free_size" | "mi_free_aligned" | "mi_free_size_aligned"
        | "vfree" | "__libc_cfree" | "tc_free" | "tc_cfree" | "tc_free_sized" | "tc_delete" | "tc_delete_nothrow"
        | "tc_delete_sized" | "tc_delete_aligned" | "tc_delete_aligned_nothrow" | "tc_delete_sized_aligned"
        | "tc_deletearray" | "tc_deletearray_nothrow" | "tc_deletearray_sized" | "tc_deletearray_aligned"
        | "tc_deletearray_aligned_nothrow" | "tc_deletearray_sized_aligned" (block) => other::release(block);

    "rallocx" (block, size, flags) => other::resize_with_flags(block, size, flags);
    "mi_realloc" | "tc_realloc" (block, size) => other::resize(block, 1, size);
    "mi_reallocn" | "mi_reallocarray" (block, count, size) => other::resize(block, count, size);
    "mi_expand" | "mi__expand" (block, size) => other::expand(block, size);
    "reallocf" | "mi_reallocf" | "mi_new_realloc" | "mi_rezalloc" | "mi_realloc_aligned" | "mi_realloc_aligned_at"
        | "mi_rezalloc_aligned" | "mi_rezalloc_aligned_at" (block, size) => other::hand_over(block, 1, size);
    "mi_new_reallocn" | "mi_recalloc" | "mi_recalloc_aligned" | "mi_recalloc_aligned_at" | "mi_aligned_recalloc"
        | "mi_aligned_offset_recalloc" (block, count, size) => other::hand_over(block, count, size);
    "mi_heap_realloc" | "mi_heap_reallocf" | "mi_heap_rezalloc" | "mi_heap_realloc_aligned"
        | "mi_heap_realloc_aligned_at" | "mi_heap_rezalloc_aligned" | "mi_heap_rezalloc_aligned_at" (_, block, size)
        => other::hand_over(block, 1, size);
    "mi_heap_reallocn" | "mi_heap_recalloc" | "mi_heap_recalloc_aligned" | "mi_heap_recalloc_aligned_at"
        (_, block, count, size) => other::hand_over(block, count, size);

    // `xallocx` answers with the size that the block has afterwards, changed or not.
    "sallocx" | "xallocx" | "malloc_size" | "mi_usable_size" | "mi_malloc_size" | "mi_malloc_usable_size"
        | "tc_malloc_size" (block) => allocation::usable_size(block);
    "nallocx" | "tc_nallocx" (size, flags) => other::good_size(size, flags);
    "malloc_good_size" | "mi_good_size" | "mi_malloc_good_size" (size) => other::good_size(size, 0);
    "mi_check_owned" | "mi_is_in_heap_region" (block) => other::owns(block);
    "mallctl" (name, result, _, given) => other::control(name, result, given);

    "_ZN22TCMallocImplementation16GetAllocatedSizeEPKv" (_, block) => allocation::usable_size(block);
    "_ZN22TCMallocImplementation12GetOwnershipEPKv" (_, block) => other::owns(block);
    // `size_t` is `m` or `j`, by the size of a word.
    "_ZN22TCMallocImplementation25GetEstimatedAllocatedSizeEm"
        | "_ZN22TCMallocImplementation25GetEstimatedAllocatedSizeEj" (_, size) => other::good_size(size, 0);
    "_ZN22TCMallocImplementation18GetNumericPropertyEPKcPm"
        | "_ZN22TCMallocImplementation18GetNumericPropertyEPKcPj" (_, name, result) => other::property(name, result);
}
