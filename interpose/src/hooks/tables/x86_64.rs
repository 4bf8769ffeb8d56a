//! What only x86-64's libc has.

use cutrace_format::event::Operation::{Copy, Move};

use crate::hooks::shapes::memory;

quick_hooks! {
    "memcpy" "@GLIBC_2.14" (to, from, count)
        => quick::transfer(Copy, to, from, count) or memory::transfer(Copy, to, from, count);
    // The old one allows overlap.
    builtin "memcpy" (to, from, count)
        => quick::transfer(Move, to, from, count) or memory::transfer(Move, to, from, count);
}
