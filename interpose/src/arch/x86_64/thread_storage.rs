//! Thread-local storage of the initial-exec kind. `thread_local!` would go through `__tls_get_addr`, which
//! can allocate.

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
