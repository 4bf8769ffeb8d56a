//! NVRTC and nvJitLink, whose cubins hold no PTX: what goes in is noted under what comes out.
//!
//! A process may have several versions of each, and a handle means something only to its own. So a caller that was
//! linked gets the library that it depends on, and `dlsym` gives a second hook, which is tied to what it found.

use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::modules::{bytes_at, images_in_file, on_success};
use crate::cuda::runtime::{for_caller, next_definition};
use crate::cuda::twins::images::CodeImage;
use crate::cuda::twins::sources;
use crate::cuda::types::{Handle, SUCCESS, Status};
use crate::loader::dynamic::Version;
use crate::loader::modules;

/// Both libraries' `INTERNAL_ERROR` is some such number.
const UNAVAILABLE: Status = 6;

struct Export {
    name: &'static CStr,
    /// What `dlsym` found first.
    found: AtomicUsize,
    hook_for_found: fn() -> usize,
}

/// The function that a hook stands for.
#[derive(Clone, Copy)]
struct Real {
    address: usize,
    name: &'static CStr,
}

macro_rules! export {
    ($name:expr, $body:ident($($parameter:ident: $kind:ty),*)) => {{
        const NAME: &CStr = match CStr::from_bytes_with_nul(concat!($name, "\0").as_bytes()) {
            Ok(name) => name,
            Err(_) => panic!("a name has no NUL in it"),
        };
        static EXPORT: Export =
            Export { name: NAME, found: AtomicUsize::new(0), hook_for_found: || hook_for_found as *const () as usize };
        fn serve(address: Option<usize>, $($parameter: $kind),*) -> Status {
            let Some(address) = address else { return UNAVAILABLE };
            // SAFETY: the row has the signature that NVIDIA's header gives the function at this address.
            let function = unsafe { transmute::<usize, extern "C" fn($($kind),*) -> Status>(address) };
            // SAFETY: these are the arguments of the program's own call of that function.
            unsafe { $body(Real { address, name: NAME }, function, $($parameter),*) }
        }
        extern "C" fn hook($($parameter: $kind),*) -> Status {
            crate::lifecycle::ensure_traced();
            serve(for_caller(NAME), $($parameter),*)
        }
        extern "C" fn hook_for_found($($parameter: $kind),*) -> Status {
            serve(Some(EXPORT.found.load(Relaxed)), $($parameter),*)
        }
        plain_entry_point!($name, hook);
        &EXPORT
    }};
}

/// nvJitLink's header has a program call each function under a name that holds the toolkit's version.
macro_rules! exports {
    ($($prefix:literal $version:literal),*) => {
        &[
            export!("nvrtcGetCUBIN", get_cubin(program: Handle, cubin: *const u8)),
            $(
                export!(concat!($prefix, "nvJitLinkAddData", $version),
                    add_data(linker: Handle, kind: u32, start: *const u8, size: usize, name: u64)),
                export!(concat!($prefix, "nvJitLinkAddFile", $version), add_file(linker: Handle, kind: u32, path: *const c_char)),
                export!(concat!($prefix, "nvJitLinkGetLinkedCubin", $version), get_linked(linker: Handle, cubin: *const u8)),
                export!(concat!($prefix, "nvJitLinkDestroy", $version), destroy(linker: *const Handle)),
            )*
        ]
    };
}

static EXPORTS: &[&Export] = exports!(
    "" "", "__" "_12_0", "__" "_12_1", "__" "_12_2", "__" "_12_3", "__" "_12_4", "__" "_12_5", "__" "_12_6",
    "__" "_12_8", "__" "_12_9", "__" "_13_0", "__" "_13_1", "__" "_13_2"
);

fn export_named(name: &CStr) -> Option<&'static Export> {
    let is_candidate = name.to_bytes().starts_with(b"nv") || name.to_bytes().starts_with(b"__nv");
    EXPORTS.iter().copied().find(|export| is_candidate && export.name == name)
}

pub fn replaces(name: &CStr) -> bool {
    export_named(name).is_some()
}

/// What `dlsym` should return in place of `found`.
pub fn substitute(name: &CStr, found: usize) -> usize {
    let is_ours = modules::at(found).is_some_and(|module| module.is_ours);
    let found = if is_ours { next_definition(name).unwrap_or(0) } else { found };
    let Some(export) = export_named(name).filter(|_| found != 0) else { return found };
    match export.found.compare_exchange(0, found, Relaxed, Relaxed) {
        Err(first) if first != found => found,
        _ => (export.hook_for_found)(),
    }
}

impl Real {
    /// The function of the same library whose name has `new` in place of `old`.
    fn sibling(self, old: &str, new: &str) -> Option<usize> {
        let name = std::ffi::CString::new(self.name.to_str().ok()?.replace(old, new)).ok()?;
        modules::of_code(self.address)?.image.dynamic()?.address(&name, Version::Current)
    }

    /// # Safety
    /// The sibling takes `handle` and a place for a size.
    unsafe fn size(self, old: &str, new: &str, handle: Handle) -> Option<usize> {
        // SAFETY: this function requires that signature.
        let ask = unsafe { transmute::<usize, extern "C" fn(Handle, &mut usize) -> Status>(self.sibling(old, new)?) };
        let mut size = 0;
        (ask(handle, &mut size) == SUCCESS).then_some(size)
    }
}

type GetBytes = extern "C" fn(Handle, *const u8) -> Status;

/// # Safety
/// The arguments are those of a call of `nvrtcGetCUBIN`.
unsafe fn get_cubin(real: Real, function: GetBytes, program: Handle, cubin: *const u8) -> Status {
    let ptx = || {
        // SAFETY: NVRTC gives the PTX's size, and then fills a buffer of that size, as it does for the cubin.
        let (size, get) = unsafe {
            let get = transmute::<usize, extern "C" fn(Handle, *mut u8) -> Status>(real.sibling("CUBIN", "PTX")?);
            (real.size("CUBIN", "PTXSize", program).filter(|size| *size > 1)?, get)
        };
        let mut text = vec![0; size];
        (get(program, text.as_mut_ptr()) == SUCCESS).then(|| CodeImage::copy(&text))
    };
    on_success(function(program, cubin), || {
        // SAFETY: NVRTC has just written as many bytes there as `nvrtcGetCUBINSize` says.
        let cubin = unsafe { bytes_at(cubin, real.size("CUBIN", "CUBINSize", program).unwrap_or(0)) };
        sources::compiled(cubin, || ptx().unwrap_or_default());
    })
}

/// # Safety
/// The arguments are those of a call of `nvJitLinkAddData`.
unsafe fn add_data(
    _: Real,
    function: extern "C" fn(Handle, u32, *const u8, usize, u64) -> Status,
    linker: Handle,
    kind: u32,
    start: *const u8,
    size: usize,
    name: u64,
) -> Status {
    // SAFETY: this runs only once the linker has read these bytes.
    let images = || CodeImage::copy(unsafe { bytes_at(start, size) });
    on_success(function(linker, kind, start, size, name), || sources::add_to_link(linker, images))
}

/// # Safety
/// The arguments are those of a call of `nvJitLinkAddFile`.
unsafe fn add_file(
    _: Real,
    function: extern "C" fn(Handle, u32, *const c_char) -> Status,
    linker: Handle,
    kind: u32,
    path: *const c_char,
) -> Status {
    // SAFETY: this runs only once the linker has opened a file of that name.
    on_success(function(linker, kind, path), || sources::add_to_link(linker, || unsafe { images_in_file(path) }))
}

/// # Safety
/// The arguments are those of a call of `nvJitLinkGetLinkedCubin`.
unsafe fn get_linked(real: Real, function: GetBytes, linker: Handle, cubin: *const u8) -> Status {
    on_success(function(linker, cubin), || {
        // SAFETY: the linker has just written as many bytes there as `nvJitLinkGetLinkedCubinSize` says.
        sources::linked(linker, unsafe { bytes_at(cubin, real.size("Cubin", "CubinSize", linker).unwrap_or(0)) });
    })
}

/// # Safety
/// The argument is that of a call of `nvJitLinkDestroy`.
unsafe fn destroy(_: Real, function: extern "C" fn(*const Handle) -> Status, linker: *const Handle) -> Status {
    // SAFETY: it is null or points to the handle, which the linker is about to read and clear.
    if let Some(linker) = unsafe { linker.as_ref() } {
        sources::end_link(*linker);
    }
    function(linker)
}
