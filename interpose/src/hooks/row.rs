//! A row of the hook tables, and the macros that export one.

use std::ffi::CStr;

use super::{Invocation, Next};
use crate::loader::dynamic::Version;
use crate::loader::symbols::Real;
use crate::trace::call::Call;

pub const WIDE: usize = size_of::<libc::wchar_t>();

/// What a function does with its arguments.
#[derive(Clone, Copy)]
pub struct Behaviour {
    pub run: fn(&mut Invocation) -> Next,
    /// The bytes in one of the characters that it counts in.
    pub unit: u8,
    /// The argument in which a `__*_chk` function gets its destination's size.
    pub fortified: Option<u8>,
    name: Option<&'static str>,
    version: Version,
}

impl Behaviour {
    pub const fn new(run: fn(&mut Invocation) -> Next) -> Self {
        Self { run, unit: 1, fortified: None, name: None, version: Version::Current }
    }

    pub const fn wide(self) -> Self {
        Self { unit: WIDE as u8, ..self }
    }

    pub const fn fortified(self, argument: u8) -> Self {
        Self { fortified: Some(argument), ..self }
    }

    /// For a symbol that is not what the programmer wrote, even without its prefix and suffix.
    pub const fn named(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// For the version of a symbol that libc keeps for old programs.
    pub const fn old(self) -> Self {
        Self { version: Version::Old, ..self }
    }
}

pub struct Hook {
    pub call: Call,
    pub real: Real,
    pub behaviour: Behaviour,
}

const fn without<'a>(name: &'a str, affix: &str, is_prefix: bool) -> &'a str {
    if name.len() <= affix.len() {
        return name;
    }
    let (start, end) = name.split_at(if is_prefix { affix.len() } else { name.len() - affix.len() });
    let (found, rest) = if is_prefix { (start, end) } else { (end, start) };
    if found.eq_ignore_ascii_case(affix) { rest } else { name }
}

/// The function as a programmer writes it: `strcpy` for `__strcpy_chk`, `sscanf` for `__isoc99_sscanf`.
const fn source_name(symbol: &str) -> &str {
    let name = without(without(without(symbol, "__", true), "isoc99_", true), "isoc23_", true);
    without(without(without(name, "_chk", false), "_2", false), "64", false)
}

impl Hook {
    /// `terminated` is the symbol with a zero after it.
    pub const fn new(terminated: &'static str, behaviour: Behaviour) -> Self {
        let Ok(symbol) = CStr::from_bytes_with_nul(terminated.as_bytes()) else { panic!("not a symbol") };
        let name = match behaviour.name {
            Some(name) => name,
            None => source_name(terminated.split_at(symbol.count_bytes()).0),
        };
        Self { call: Call::new(name), real: Real::versioned(symbol, behaviour.version), behaviour }
    }
}

/// Exports each symbol, under a version if one follows it.
macro_rules! hooks {
    ($($($symbol:literal $($version:literal)?)|+ => $behaviour:expr;)*) => {
        $($(const _: () = {
            mod row {
                use super::*;
                static HOOK: Hook = Hook::new(concat!($symbol, "\0"), $behaviour);
                general_entry_point!($symbol $($version)?, HOOK, $crate::hooks::save_and_dispatch);
            }
        };)+)*
    };
}

/// The same for functions that have a quick path, which returns `None` to give up. It is followed by the
/// number of the function's arguments, at most four.
macro_rules! quick_hooks {
    ($($($symbol:literal $($version:literal)?)|+ => $quick:path [$arity:literal], $behaviour:expr;)*) => {
        $($(const _: () = {
            mod row {
                use super::*;
                use $crate::arch::Registers;
                static HOOK: Hook = Hook::new(concat!($symbol, "\0"), $behaviour);

                for_wide!(unsafe extern "C" fn quick(a: usize, b: usize, c: usize, d: usize, sp: usize, fp: usize) -> usize {
                    let (b, c, d) = (if $arity > 1 { b } else { 0 }, if $arity > 2 { c } else { 0 }, if $arity > 3 { d } else { 0 });
                    // SAFETY: the entry point has checked the processor, and passes its own registers and the program's arguments.
                    unsafe {
                        let (caller, wide) = (Registers::of_caller(sp, fp), $crate::arch::wide::Wide::assumed());
                        match $quick($crate::hooks::quick::Quick { call: &HOOK.call, caller, wide }, [a, b, c, d]) {
                            Some(result) => result,
                            None => full(a, b, c, d, sp, fp),
                        }
                    }
                });

                #[cold]
                #[inline(never)]
                unsafe extern "C" fn full(a: usize, b: usize, c: usize, d: usize, sp: usize, fp: usize) -> usize {
                    // SAFETY: as above.
                    unsafe { $crate::hooks::run_in_full(a, b, c, d, sp, fp, &HOOK) }
                }

                direct_entry_point!($symbol $($version)?, quick, full);
            }
        };)+)*
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_named_as_the_programmer_wrote_them() {
        let symbols = ["__strcpy_chk", "__isoc99_sscanf", "__pread64_chk", "__open64_2", "memcpy"];
        assert_eq!(symbols.map(source_name), ["strcpy", "sscanf", "pread", "open", "memcpy"]);
    }
}
