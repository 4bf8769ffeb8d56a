use cutrace_format::event::Operation::{Copy, Move};

use crate::hooks::shapes::{memory, reads};

quick_hooks! {
    "__memcpy_chk" (to, from, count, [room])
        => quick::transfer(Copy, to, from, count) or memory::transfer(Copy, to, from, count);
    builtin "memmove" (to, from, count)
        => quick::transfer(Move, to, from, count) or memory::transfer(Move, to, from, count);
    "__memmove_chk" (to, from, count, [room])
        => quick::transfer(Move, to, from, count) or memory::transfer(Move, to, from, count);
    builtin "memset" (to, byte: u8, count) => quick::memset(to, byte, count) or memory::set(to, count);
    "__memset_chk" (to, byte: u8, count, [room]) => quick::memset(to, byte, count) or memory::set(to, count);
    builtin "memcmp" | builtin "bcmp" (left, right, count)
        => quick::memcmp(left, right, count) or memory::compare(left, right, count);
    "memchr" (start, byte: i32, count) => quick::memchr(start, byte, count) or reads::find_in_memory(start, count);
}

hooks! {
    "mempcpy" | "__mempcpy" | "__mempcpy_chk"
        | wide "wmemcpy" | wide "__wmemcpy_chk" | wide "wmempcpy" | wide "__wmempcpy_chk"
        (to, from, count, [room]) => memory::transfer(Copy, to, from, count);
    wide "wmemmove" | wide "__wmemmove_chk" (to, from, count, [room]) => memory::transfer(Move, to, from, count);
    "memccpy" (to, from, stop, most) => memory::copy_until(to, from, stop, most);
    "bcopy" (from, to, count) => memory::transfer(Move, to, from, count);
    "swab" (from, to, count) => memory::swap_pairs(to, from, count);
    "bzero" | "__bzero" | "explicit_bzero" | "__explicit_bzero_chk" | "memfrob" | "arc4random_buf" "@GLIBC_2.36"
        (to, count, [room]) => memory::set(to, count);
    "memset_explicit" "@GLIBC_2.43" | "__memset_explicit_chk" "@GLIBC_2.43" | wide "wmemset" | wide "__wmemset_chk"
        (to, _, count, [room]) => memory::set(to, count);
    "__memcmpeq" "@GLIBC_2.35" (left, right, count) => memory::compare(left, right, count) as "memcmp";
    wide "wmemcmp" (left, right, count) => memory::compare(left, right, count);
    "qsort" | "qsort_r" (array, count, element) => memory::sort(array, count, element);
    "memrchr" (start, _, count) => memory::read(start, count, 1);
    "rawmemchr" | "__rawmemchr" (start) => reads::find_character(start);
    wide "wmemchr" (start, _, count) => reads::find_in_memory(start, count);
    "memmem" (haystack, length, needle, needle_length) => reads::find_memory(haystack, length, needle, needle_length);
}
