use crate::hooks::shapes::memory::*;
use crate::hooks::shapes::reads::{FIND_CHARACTER, FIND_IN_MEMORY, FIND_MEMORY};
use crate::hooks::{Hook, quick};

quick_hooks! {
    "memcpy" "@GLIBC_2.14" => quick::memcpy [3], COPY;
    // The old memcpy allows overlap.
    "memcpy" "@GLIBC_2.2.5" => quick::memmove [3], MOVE.old();
    "memmove" "@GLIBC_2.2.5" => quick::memmove [3], MOVE;
    "memset" "@GLIBC_2.2.5" => quick::memset [3], SET;
    "memcmp" "@GLIBC_2.2.5" | "bcmp" "@GLIBC_2.2.5" => quick::memcmp [3], COMPARE;
    "memchr" => quick::memchr [3], FIND_IN_MEMORY;
    "__memcpy_chk" => quick::memcpy_chk [4], COPY.fortified(3);
    "__memmove_chk" => quick::memmove_chk [4], MOVE.fortified(3);
    "__memset_chk" => quick::memset_chk [4], SET.fortified(3);
}

hooks! {
    "mempcpy" | "__mempcpy" => COPY;
    "__mempcpy_chk" => COPY.fortified(3);
    "memccpy" => COPY_UNTIL;
    "bcopy" | "swab" => MOVE_BACKWARDS;
    "bzero" | "__bzero" | "explicit_bzero" | "memfrob" => ZERO;
    "__explicit_bzero_chk" => ZERO.fortified(2);
    "memset_explicit" "@GLIBC_2.43" => SET;
    "__memset_explicit_chk" "@GLIBC_2.43" => SET.fortified(3);
    "__memcmpeq" "@GLIBC_2.35" => COMPARE.named("memcmp");
    "memrchr" => SEARCH_BACKWARDS;
    "rawmemchr" | "__rawmemchr" => FIND_CHARACTER;
    "memmem" => FIND_MEMORY;

    "wmemcpy" | "wmempcpy" => COPY.wide();
    "__wmemcpy_chk" | "__wmempcpy_chk" => COPY.wide().fortified(3);
    "wmemmove" => MOVE.wide();
    "__wmemmove_chk" => MOVE.wide().fortified(3);
    "wmemset" => SET.wide();
    "__wmemset_chk" => SET.wide().fortified(3);
    "wmemcmp" => COMPARE.wide();
    "wmemchr" => FIND_IN_MEMORY.wide();
}
