//! The exported CUDA functions, and the ways in which a program finds them.

/// Declares hooks. A row is the name in the trace, the symbol, the per-thread-stream symbol if there is
/// one, the parameters, and a body that gets the [`Hook`](crate::cuda::site::Hook) and the real function.
///
/// Only these bodies trust the program's pointers, and only as far as the real function is about to.
macro_rules! cuda_hooks {
    ($find:path; $($name:literal [$symbol:ident $($per_thread:ident)?] $parameters:tt => |$hook:pat_param, $real:ident| $body:expr;)*) => {
        pub static EXPORTS: &[&[&super::Export]] = &[$({
            static NAME: $crate::cuda::site::Name = $crate::cuda::site::Name::new($name);
            cuda_hooks!(@body $parameters $hook, $real, $body);
            &[
                cuda_hooks!(@symbol $find, $symbol, STREAM_LEGACY, $parameters),
                $(cuda_hooks!(@symbol $find, $per_thread, STREAM_PER_THREAD, $parameters),)?
            ]
        }),*];
    };
    (@body ($($parameter:ident: $kind:ty),*) $hook:pat_param, $real:ident, $body:expr) => {
        #[allow(clippy::too_many_arguments)]
        unsafe fn body($hook: $crate::cuda::site::Hook, $real: extern "C" fn($($kind),*) -> Status, $($parameter: $kind),*) -> Status {
            $body
        }
    };
    (@symbol $find:path, $symbol:ident, $default_stream:ident, ($($parameter:ident: $kind:ty),*)) => {{
        static EXPORT: super::Export =
            super::Export { real: $crate::cuda::symbol::Symbol::new(concat!(stringify!($symbol), "\0")), hook: || hook as *const () as usize };
        unsafe extern "C" fn hook($($parameter: $kind),*) -> Status {
            $crate::lifecycle::ensure_traced();
            // A program may find our export on a machine that has no CUDA.
            let Some(real) = $find(&EXPORT.real) else { return NO_DEVICE };
            // SAFETY: the row has the signature that NVIDIA's header gives the symbol.
            let real = unsafe { std::mem::transmute::<usize, extern "C" fn($($kind),*) -> Status>(real) };
            let hook = $crate::cuda::site::Hook { name: &NAME, default_stream: $default_stream };
            // SAFETY: the arguments are the program's, and so are what the real function requires.
            let (status, stops) = $crate::check::trap::watch(|| unsafe { body(hook, real, $($parameter),*) });
            if stops {
                $crate::check::trap::stop_here();
            }
            $crate::cuda::fault::notice($crate::cuda::dump::correct(NAME.text, status))
        }
        plain_entry_point!(stringify!($symbol), hook);
        &EXPORT
    }};
}

mod compilers;
mod control;
mod graphs;
mod memory;
mod modules;
mod pytorch;
mod runtime;
mod streams;
mod transfer;

use std::ffi::{CStr, c_char};

use crate::cuda::symbol::{self, Symbol};
use crate::cuda::types::{Out, SUCCESS, Status};
use crate::loader::dynamic::Version;
use crate::loader::modules::at as module_at;
use crate::loader::symbols::find_anywhere;

/// One exported symbol.
pub struct Export {
    real: Symbol,
    hook: fn() -> usize,
}

fn driver_exports() -> impl Iterator<Item = &'static Export> {
    [control::EXPORTS, graphs::EXPORTS, memory::EXPORTS, modules::EXPORTS, streams::EXPORTS, transfer::EXPORTS]
        .into_iter()
        .flatten()
        .copied()
        .flatten()
        .copied()
}

fn runtime_exports() -> impl Iterator<Item = &'static Export> {
    runtime::EXPORTS.iter().copied().flatten().copied()
}

pub fn replaces(name: &CStr) -> bool {
    let is_cudas = || driver_exports().chain(runtime_exports()).any(|export| export.real.name == name);
    name.to_bytes().starts_with(b"cu") && is_cudas() || compilers::replaces(name)
}

/// What `dlsym` should return in place of `found`.
pub fn substitute(name: &CStr, found: usize) -> usize {
    if found == 0 {
        return 0;
    }
    if compilers::replaces(name) {
        return compilers::substitute(name, found);
    }
    if module_at(found).is_some_and(|module| module.is_ours) {
        // A probe for CUDA must fail where there is none.
        return if find_anywhere(name).is_some() { found } else { 0 };
    }
    symbol::notice_reload();
    // A runtime that was asked for by handle is left alone: another may be loaded, and the driver sees its calls.
    driver_exports().find(|export| export.real.name == name).map_or(found, |export| {
        export.real.set(found);
        (export.hook)()
    })
}

/// Swaps the function that `cuGetProcAddress` gave for its hook. The address settles version and variant.
///
/// # Safety
/// If the call has succeeded, `name` is null or a C string.
unsafe fn substitute_address(name: *const c_char, out: Out, status: Status) -> Status {
    let Some(out) = out.filter(|out| status == SUCCESS && out.get() != 0 && !name.is_null()) else { return status };
    // SAFETY: the call has succeeded, and the name is not null.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    // Under a profiler two libraries export every name, and the address may be either's.
    let found = out.get() as usize;
    let library = module_at(found).filter(|module| !module.is_ours).and_then(|module| module.image.dynamic());
    let Some(library) = library else { return status };
    let mut variants = driver_exports().filter(|export| export.real.name.to_bytes().starts_with(name));
    if let Some(export) = variants.find(|export| library.address(export.real.name, Version::Current) == Some(found)) {
        export.real.set(found);
        out.set((export.hook)() as u64);
    }
    status
}

/// Copies an array that the program has passed.
///
/// # Safety
/// `start` is null, or points to `count` elements.
unsafe fn elements<T: Copy>(start: *const T, count: u64) -> Vec<T> {
    if start.is_null() {
        return Vec::new();
    }
    // SAFETY: each index is below the count.
    (0..count as usize).map(|index| unsafe { start.add(index).read_unaligned() }).collect()
}
