//! Symbols that are defined or spelled in the same way for every processor.

/// Exports `$code` as `$symbol`, or under that name and a symbol version.
///
/// A versioned hook captures only the callers that asked for that version. It is also how the six
/// functions that the compiler calls are exported without the library's own calls landing in them.
macro_rules! entry_point {
    ($symbol:tt, [$($code:expr),+], $($operands:tt)*) => {
        #[unsafe(naked)]
        #[cfg_attr(not(test), unsafe(export_name = $symbol))]
        extern "C" fn entry_point() {
            std::arch::naked_asm!(".cfi_startproc", $($code,)+ ".cfi_endproc", $($operands)*)
        }
    };
    ($symbol:tt at $version:expr, [$($code:expr),+], $($operands:tt)*) => {
        #[cfg(not(test))]
        std::arch::global_asm!(
            concat!(".globl \"", $symbol, $version, "\""),
            concat!(".type \"", $symbol, $version, "\",@function"),
            ".balign 16",
            concat!("\"", $symbol, $version, "\":"),
            ".cfi_startproc", $($code,)+ ".cfi_endproc",
            concat!(".size \"", $symbol, $version, "\", . - \"", $symbol, $version, "\""),
            $($operands)*
        );
    };
}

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

/// The symbol of a C++ operator, from what comes before and after its `size_t`.
macro_rules! operator {
    ($before:literal $(, $after:literal)?) => {
        const {
            match std::ffi::CStr::from_bytes_with_nul(concat!($before, mangled_size!(), $($after,)? "\0").as_bytes()) {
                Ok(symbol) => symbol,
                Err(_) => panic!("not a symbol"),
            }
        }
    };
}
