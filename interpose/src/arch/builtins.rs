//! Private definitions of the functions that the compiler calls, so that our own copies are not hooked.
//!
//! Each jumps through a pointer. That starts at a plain version, which works before anything is
//! resolved, and is switched to libc's at start-up.

use std::ffi::CStr;
use std::sync::atomic::AtomicPtr;

use super::native::plain::*;

macro_rules! builtins {
    ($($pointer:ident = $plain:ident, $libc_name:literal, [$($symbol:literal),+];)*) => {
        $(
            pub static $pointer: AtomicPtr<()> = AtomicPtr::new($plain as *mut ());
            #[cfg(not(test))]
            jump_through!($pointer, $(concat!(".globl ", $symbol, "\n.hidden ", $symbol, "\n", $symbol, ":")),+);
        )*
        pub static ALL: &[(&CStr, &AtomicPtr<()>)] = &[$(($libc_name, &$pointer)),*];
    };
}

builtins! {
    MEMMOVE = plain_memmove, c"memmove", ["memcpy", "memmove"];
    MEMSET = plain_memset, c"memset", ["memset"];
    MEMCMP = plain_memcmp, c"memcmp", ["memcmp", "bcmp"];
    STRLEN = plain_strlen, c"strlen", ["strlen"];
}
