//! Thread-local storage of the initial-exec kind. `thread_local!` would go through `__tls_get_addr`, which
//! can allocate.

/// Reserves room for a value of this type in every thread, as zeros.
macro_rules! reserve_thread_storage {
    ($name:ident, $type:ty) => {
        std::arch::global_asm!(
            ".pushsection .tbss,\"awT\",@nobits",
            ".balign {alignment}",
            concat!(".globl cutrace_", stringify!($name)),
            concat!(".hidden cutrace_", stringify!($name)),
            concat!(".type cutrace_", stringify!($name), ",@object"),
            concat!("cutrace_", stringify!($name), ": .zero {size}"),
            ".popsection",
            alignment = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );
    };
}

/// The address of the calling thread's room of this name.
macro_rules! thread_storage {
    ($name:ident) => {{
        let offset: usize;
        // SAFETY: only reads the GOT, where the loader put the room's offset from the thread pointer.
        unsafe {
            std::arch::asm!(
                concat!("mov {}, [rip + cutrace_", stringify!($name), "@GOTTPOFF]"),
                out(reg) offset,
                options(nostack, pure, nomem, preserves_flags),
            )
        };
        $crate::arch::thread_pointer().wrapping_add(offset)
    }};
}
