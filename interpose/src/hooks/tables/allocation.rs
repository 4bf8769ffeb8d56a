use crate::arch::PAGE;
use crate::check::frees::Claim;
use crate::heap::word::Family::{Malloc, New, NewArray};
use crate::hooks::shapes::{allocation, operators};

const MALLOC: Claim = Claim::of(Malloc);
const NEW: Claim = Claim::of(New);
const NEW_ARRAY: Claim = Claim::of(NewArray);

quick_hooks! {
    "malloc" (size) => quick::malloc(size) or allocation::serve(size, 0, false);
    "calloc" (count, size) => quick::calloc(count, size) or allocation::zeroed(count, size);
    "realloc" (block, size) => quick::realloc(block, size) or allocation::resize(block, size);
    "free" (block) => quick::free(block) or allocation::release(block, MALLOC);
    "malloc_usable_size" (block) => quick::usable_size(block) or allocation::usable_size(block);

    sized "_Znw" (size) => quick::new(New, size) or operators::new(New, size, None) as "operator new";
    sized "_Zna" (size)
        => quick::new(NewArray, size) or operators::new(NewArray, size, None) as "operator new[]";
    "_ZdlPv" (block) => quick::delete(New, block, None) or operators::delete(block, NEW) as "operator delete";
    "_ZdaPv" (block)
        => quick::delete(NewArray, block, None) or operators::delete(block, NEW_ARRAY) as "operator delete[]";
    sized "_ZdlPv" (block, size)
        => quick::delete(New, block, Some(size)) or operators::delete(block, NEW.sized(size)) as "operator delete";
}

hooks! {
    "__libc_malloc" (size) => allocation::serve(size, 0, false);
    "__libc_calloc" (count, size) => allocation::zeroed(count, size);
    "__libc_realloc" (block, size) => allocation::resize(block, size);
    "reallocarray" (block, count, size) => allocation::resize_array(block, count, size);
    "memalign" | "__libc_memalign" (alignment, size) => allocation::memalign(alignment, size);
    "aligned_alloc" (alignment, size) => allocation::aligned_alloc(alignment, size);
    "posix_memalign" (result, alignment, size) => allocation::posix_memalign(result, alignment, size);
    "valloc" | "__libc_valloc" (size) => allocation::serve(size, PAGE, false);
    "pvalloc" | "__libc_pvalloc" (size) => allocation::whole_pages(size);
    "__libc_free" | first "cfree" (block) => allocation::release(block, MALLOC);
    "free_sized" "@GLIBC_2.43" (block, size) => allocation::release(block, MALLOC.sized(size));
    "free_aligned_sized" "@GLIBC_2.43" (block, alignment, size)
        => allocation::release(block, MALLOC.sized(size).aligned(alignment));
    "malloc_trim" () => allocation::trim();
    structure "mallinfo" (result) => allocation::report_usage(result, size_of::<i32>());
    structure "mallinfo2" "@GLIBC_2.33" (result) => allocation::report_usage(result, size_of::<usize>());

    sized "_Znw" "RKSt9nothrow_t" (size) => operators::new(New, size, None) as "operator new";
    sized "_Zna" "RKSt9nothrow_t" (size) => operators::new(NewArray, size, None) as "operator new[]";
    sized "_Znw" "St11align_val_t" | sized "_Znw" "St11align_val_tRKSt9nothrow_t" (size, alignment)
        => operators::new(New, size, Some(alignment)) as "operator new";
    sized "_Zna" "St11align_val_t" | sized "_Zna" "St11align_val_tRKSt9nothrow_t" (size, alignment)
        => operators::new(NewArray, size, Some(alignment)) as "operator new[]";
    "_ZdlPvRKSt9nothrow_t" (block) => operators::delete(block, NEW) as "operator delete";
    "_ZdaPvRKSt9nothrow_t" (block) => operators::delete(block, NEW_ARRAY) as "operator delete[]";
    sized "_ZdaPv" (block, size) => operators::delete(block, NEW_ARRAY.sized(size)) as "operator delete[]";
    "_ZdlPvSt11align_val_t" | "_ZdlPvSt11align_val_tRKSt9nothrow_t" (block, alignment)
        => operators::delete(block, NEW.aligned(alignment)) as "operator delete";
    "_ZdaPvSt11align_val_t" | "_ZdaPvSt11align_val_tRKSt9nothrow_t" (block, alignment)
        => operators::delete(block, NEW_ARRAY.aligned(alignment)) as "operator delete[]";
    sized "_ZdlPv" "St11align_val_t" (block, size, alignment)
        => operators::delete(block, NEW.sized(size).aligned(alignment)) as "operator delete";
    sized "_ZdaPv" "St11align_val_t" (block, size, alignment)
        => operators::delete(block, NEW_ARRAY.sized(size).aligned(alignment)) as "operator delete[]";
}
