//! Thread-local storage of the initial-exec kind. `thread_local!` would go through `___tls_get_addr`, which
//! can allocate.

use std::arch::asm;
use std::sync::atomic::AtomicU8;

/// The compiler keeps the table's address to itself, so it is worked out from a variable's.
#[inline(always)]
pub fn global_offset_table() -> usize {
    static LANDMARK: AtomicU8 = AtomicU8::new(0);
    let mut address = LANDMARK.as_ptr() as usize;
    // SAFETY: only arithmetic.
    unsafe {
        asm!("sub ${}@GOTOFF, {}", sym LANDMARK, inout(reg) address, options(att_syntax, nostack, pure, nomem));
    }
    address
}

/// The address of the calling thread's room of this name.
macro_rules! thread_storage {
    ($name:ident) => {{
        let offset: usize;
        // SAFETY: only reads the GOT, where the loader put the room's offset from the thread pointer.
        unsafe {
            std::arch::asm!(
                concat!("mov cutrace_", stringify!($name), "@GOTNTPOFF({}), {}"),
                in(reg) $crate::arch::thread_storage::global_offset_table(),
                lateout(reg) offset,
                options(att_syntax, nostack, pure, nomem, preserves_flags),
            )
        };
        $crate::arch::thread_pointer().wrapping_add(offset)
    }};
}
