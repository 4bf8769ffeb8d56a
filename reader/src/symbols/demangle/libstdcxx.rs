//! The C++ runtime's own demangler. It is loaded on demand, since a machine without C++ programs may lack it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use crate::text::lossy;

type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

static DEMANGLE: LazyLock<Option<Demangle>> = LazyLock::new(|| {
    // SAFETY: the name is a C string. The library stays loaded for good.
    let library = unsafe { libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY) };
    if library.is_null() {
        return None;
    }
    // SAFETY: the handle is dlopen's, the type is that of cxxabi.h, and a null address becomes `None`.
    unsafe { std::mem::transmute::<*mut c_void, Option<Demangle>>(libc::dlsym(library, c"__cxa_demangle".as_ptr())) }
});

pub(super) fn demangle(mangled: &str) -> Option<String> {
    let (demangle, mangled) = ((*DEMANGLE)?, CString::new(mangled).ok()?);
    // SAFETY: the name is a C string, and the ABI lets the buffer, its length and the status be null.
    let result = unsafe { demangle(mangled.as_ptr(), null_mut(), null_mut(), null_mut()) };
    if result.is_null() {
        return None;
    }
    // SAFETY: a result that is not null is a C string from malloc that we own. It is copied before it is freed.
    unsafe {
        let text = lossy(CStr::from_ptr(result).to_bytes());
        libc::free(result.cast());
        Some(text)
    }
}
