//! A row of the hook tables, and the macros that export one. `tables` says how a row is written.

use std::ffi::CStr;

use super::boundary::{Invocation, Next, Parameters};
use crate::loader::dynamic::Version;
use crate::loader::symbols::Real;
use crate::trace::call::Call;

pub const WIDE: usize = size_of::<libc::wchar_t>();

/// Takes a row's parameters and runs its shape.
///
/// # Safety
/// Both arguments are of a running call of one of the row's symbols.
pub type Run = unsafe fn(&mut Invocation, Parameters) -> Next;

/// One exported symbol.
pub struct Hook {
    pub call: Call,
    pub real: Real,
    pub run: Run,
    /// The bytes in one of the characters that it counts in.
    pub unit: u8,
    /// It is a `__*_chk` function.
    pub is_fortified: bool,
}

const fn without<'a>(name: &'a str, affix: &str, is_prefix: bool) -> &'a str {
    if name.len() <= affix.len() {
        return name;
    }
    let (start, end) = name.split_at(if is_prefix { affix.len() } else { name.len() - affix.len() });
    let (found, rest) = if is_prefix { (start, end) } else { (end, start) };
    if found.eq_ignore_ascii_case(affix) { rest } else { name }
}

const fn without_prefix<'a>(name: &'a str, prefix: &str) -> &'a str {
    without(name, prefix, true)
}

const fn without_suffix<'a>(name: &'a str, suffix: &str) -> &'a str {
    without(name, suffix, false)
}

/// The function as a programmer writes it: `strcpy` for `__strcpy_chk`, `sscanf` for `__isoc99_sscanf`.
const fn source_name(symbol: &str) -> &str {
    let name = without_prefix(without_prefix(symbol, "__libc_"), "__");
    let name = without_prefix(without_prefix(name, "isoc99_"), "isoc23_");
    without_suffix(without_suffix(without_suffix(name, "_chk"), "_2"), "64")
}

/// `terminated` is a symbol with a zero after it.
pub const fn symbol(terminated: &str) -> &CStr {
    match CStr::from_bytes_with_nul(terminated.as_bytes()) {
        Ok(symbol) => symbol,
        Err(_) => panic!("not a symbol"),
    }
}

impl Hook {
    /// `version` is empty, or as the assembler writes it. `name` is empty where it follows from the symbol.
    pub const fn new(
        terminated: &'static str,
        version: &'static str,
        name: &'static str,
        unit: usize,
        run: Run,
    ) -> Self {
        let plain = without_suffix(terminated, "\0");
        let version = match without_prefix(without_prefix(version, "@"), "@").as_bytes() {
            [] => Version::Current,
            named => Version::Named(named),
        };
        Self {
            call: Call::new(if name.is_empty() { source_name(plain) } else { name }),
            real: Real::versioned(symbol(terminated), version),
            run,
            unit: unit as u8,
            is_fortified: without_suffix(plain, "_chk").len() < plain.len(),
        }
    }
}

/// Declares a variable for each of a row's parameters. Its type is the one that the shape takes.
macro_rules! take_parameters {
    ($call:ident, $from:ident;) => {};
    ($call:ident, $from:ident; _: $type:ty $(, $($more:tt)*)?) => {
        $from.skip_whole::<$type>();
        take_parameters!($call, $from; $($($more)*)?);
    };
    ($call:ident, $from:ident; _ $(, $($more:tt)*)?) => {
        $from.skip();
        take_parameters!($call, $from; $($($more)*)?);
    };
    ($call:ident, $from:ident; ...$list:ident) => {
        // SAFETY: the row says that its functions are variadic from here on.
        let $list = unsafe { $from.rest() };
    };
    ($call:ident, $from:ident; [room] $(, $($more:tt)*)?) => {
        if $call.is_fortified() {
            // SAFETY: the row says that its fortified functions take a size here.
            $call.set_room(unsafe { $from.take() });
        }
        take_parameters!($call, $from; $($($more)*)?);
    };
    ($call:ident, $from:ident; [flag] $(, $($more:tt)*)?) => {
        if $call.is_fortified() {
            // SAFETY: the row says that its fortified functions take an `int` here.
            $call.set_flag(unsafe { $from.take() });
        }
        take_parameters!($call, $from; $($($more)*)?);
    };
    ($call:ident, $from:ident; $name:ident $(: $type:ty)? $(, $($more:tt)*)?) => {
        // SAFETY: the row says that its functions take here what its shape takes under this name.
        let $name $(: $type)? = unsafe { $from.take() };
        take_parameters!($call, $from; $($($more)*)?);
    };
}

/// Defines what a row's symbols share: `run` and `NAME`.
macro_rules! row {
    (($($parameters:tt)*) => $module:ident::$shape:ident($($argument:expr),*) $(as $name:literal)?) => {
        const NAME: &str = concat!($($name)?);

        #[allow(unused_mut, unused_variables)]
        unsafe fn run(
            call: &mut $crate::hooks::Invocation,
            mut parameters: $crate::hooks::Parameters,
        ) -> $crate::hooks::Next {
            take_parameters!(call, parameters; $($parameters)*);
            $module::$shape(call $(, $argument)*)
        }
    };
}

/// Exports one of a row's symbols, through the macro `$export`.
macro_rules! symbol {
    ($export:ident, wide $symbol:literal $($version:literal)?) => {
        symbol!(@with $export, $symbol, $crate::hooks::row::WIDE, concat!($($version)?) $(, $version)?);
    };
    ($export:ident, first $symbol:literal) => {
        symbol!(@with $export, $symbol, 1, first_version!(), first_version!());
    };
    ($export:ident, builtin $symbol:literal) => {
        symbol!($export, first $symbol);
        symbol!(@with $export, $symbol, 1, first_version!(), "@CUTRACE_UNVERSIONED");
    };
    ($export:ident, i386 $symbol:literal $($version:literal)+) => {
        #[cfg(not(target_arch = "x86"))]
        symbol!($export, $symbol);
        $(
            #[cfg(target_arch = "x86")]
            symbol!($export, $symbol $version);
        )+
    };
    ($export:ident, sized $before:literal $($after:literal)?) => {
        symbol!(@with $export, concat!($before, mangled_size!(), $($after)?), 1, "");
    };
    ($export:ident, structure $symbol:literal $($version:literal)?) => {
        symbol!(export_returning_structure, $symbol $($version)?);
    };
    ($export:ident, $symbol:literal $($version:literal)?) => {
        symbol!(@with $export, $symbol, 1, concat!($($version)?) $(, $version)?);
    };
    (@with $export:ident, $symbol:expr, $unit:expr, $real_version:expr $(, $version:expr)?) => {
        const _: () = {
            mod symbol {
                use super::*;
                use $crate::hooks::Hook;
                static HOOK: Hook = Hook::new(concat!($symbol, "\0"), $real_version, NAME, $unit, run);
                $export!($symbol $(at $version)?);
            }
        };
    };
}

macro_rules! export_in_general {
    ($symbol:tt $(at $version:expr)?) => {
        general_entry_point!($symbol $(at $version)?, HOOK, $crate::hooks::save_and_dispatch);
    };
}

macro_rules! export_returning_structure {
    ($symbol:tt $(at $version:expr)?) => {
        general_entry_point!($symbol $(at $version)?, HOOK, $crate::hooks::save_and_dispatch_for_structure);
    };
}

macro_rules! hooks {
    ($(
        $($($kind:ident)? $symbol:literal $($version:literal)*)|+ ($($parameters:tt)*)
        => $module:ident::$shape:ident($($argument:expr),* $(,)?) $(as $name:literal)?;
    )*) => {$(
        const _: () = {
            mod row {
                use super::*;
                row!(($($parameters)*) => $module::$shape($($argument),*) $(as $name)?);
                $(symbol!(export_in_general, $($kind)? $symbol $($version)*);)+
            }
        };
    )*};
}

macro_rules! export_directly {
    ($symbol:tt $(at $version:expr)?) => {
        direct_entry_point!($symbol $(at $version)?, COUNT, &HOOK, attempt, $crate::hooks::run_in_full);
    };
}

/// For functions that have a quick path, which returns `None` to give up. They have at most four parameters.
macro_rules! quick_hooks {
    ($(
        $($($kind:ident)? $symbol:literal $($version:literal)*)|+ ($($parameter:tt $(: $type:ty)?),*)
        => quick::$quick:ident($($quick_argument:expr),*)
        or $module:ident::$shape:ident($($argument:expr),*) $(as $name:literal)?;
    )*) => {$(
        const _: () = {
            mod row {
                use super::*;
                use $crate::arch::{Registers, arguments::Arguments, variadic::VaList, wide::Wide};
                use $crate::hooks::{Hook, Parameters, quick};

                const COUNT: usize = [$(stringify!($parameter)),*].len();
                row!(($($parameter $(: $type)?),*) => $module::$shape($($argument),*) $(as $name)?);

                /// # Safety
                /// `caller` is calling the hook's symbol with these arguments.
                #[inline(always)]
                #[allow(unused_mut)]
                unsafe fn attempt(
                    arguments: Arguments,
                    caller: Registers,
                    hook: &'static Hook,
                    wide: Wide,
                ) -> Option<usize> {
                    let mut call = quick::Quick { call: &hook.call, caller, wide, room: usize::MAX };
                    let mut parameters = Parameters::new(&arguments, VaList::at(0));
                    take_parameters!(call, parameters; $($parameter $(: $type)?),*);
                    quick::$quick(call $(, $quick_argument)*)
                }

                $(symbol!(export_directly, $($kind)? $symbol $($version)*);)+
            }
        };
    )*};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_named_as_the_programmer_wrote_them() {
        let symbols = ["__strcpy_chk", "__isoc99_sscanf", "__pread64_chk", "__open64_2", "__libc_free", "memcpy"];
        assert_eq!(symbols.map(source_name), ["strcpy", "sscanf", "pread", "open", "free", "memcpy"]);
    }
}
