use crate::hooks::Hook;
use crate::hooks::shapes::allocation::*;
use crate::hooks::shapes::operators::*;

quick_hooks! {
    "malloc" => quick_malloc [1], MALLOC;
    "calloc" => quick_calloc [2], CALLOC;
    "realloc" => quick_realloc [2], REALLOC;
    "free" => quick_free [1], FREE;
    "malloc_usable_size" => quick_usable_size [1], USABLE_SIZE;

    "_Znwm" => quick_new::<false> [1], NEW;
    "_Znam" => quick_new::<true> [1], NEW_ARRAY;
    "_ZdlPv" => quick_delete::<false, false> [2], DELETE;
    "_ZdaPv" => quick_delete::<true, false> [2], DELETE_ARRAY;
    "_ZdlPvm" => quick_delete::<false, true> [2], SIZED_DELETE;
}

hooks! {
    "reallocarray" => REALLOCARRAY;
    "memalign" | "aligned_alloc" => MEMALIGN;
    "posix_memalign" => POSIX_MEMALIGN;
    "valloc" => VALLOC;
    "pvalloc" => PVALLOC;
    "cfree" "@GLIBC_2.2.5" | "free_sized" "@GLIBC_2.43" | "free_aligned_sized" "@GLIBC_2.43" => FREE;
    "malloc_trim" => TRIM;
    "mallinfo" => MALLINFO;
    "mallinfo2" "@GLIBC_2.33" => MALLINFO2;
    "__libc_malloc" => MALLOC.named("malloc");
    "__libc_calloc" => CALLOC.named("calloc");
    "__libc_realloc" => REALLOC.named("realloc");
    "__libc_free" => FREE.named("free");
    "__libc_memalign" => MEMALIGN.named("memalign");
    "__libc_valloc" => VALLOC.named("valloc");
    "__libc_pvalloc" => PVALLOC.named("pvalloc");

    "_ZnwmRKSt9nothrow_t" => NEW;
    "_ZnamRKSt9nothrow_t" => NEW_ARRAY;
    "_ZnwmSt11align_val_t" | "_ZnwmSt11align_val_tRKSt9nothrow_t" => ALIGNED_NEW;
    "_ZnamSt11align_val_t" | "_ZnamSt11align_val_tRKSt9nothrow_t" => ALIGNED_NEW_ARRAY;
    "_ZdlPvRKSt9nothrow_t" | "_ZdlPvSt11align_val_t" | "_ZdlPvSt11align_val_tRKSt9nothrow_t" => DELETE;
    "_ZdaPvRKSt9nothrow_t" | "_ZdaPvSt11align_val_t" | "_ZdaPvSt11align_val_tRKSt9nothrow_t" => DELETE_ARRAY;
    "_ZdlPvmSt11align_val_t" => SIZED_DELETE;
    "_ZdaPvm" | "_ZdaPvmSt11align_val_t" => SIZED_DELETE_ARRAY;
}
