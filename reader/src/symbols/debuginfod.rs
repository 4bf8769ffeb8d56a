//! Downloads debug files through elfutils' client library, so that its cache and settings are gdb's.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::PathBuf;

type Begin = unsafe extern "C" fn() -> *mut c_void;
type Find = unsafe extern "C" fn(*mut c_void, *const u8, c_int, *mut *mut c_char) -> c_int;
type End = unsafe extern "C" fn(*mut c_void);

#[derive(Debug, thiserror::Error)]
#[error("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 is not installed, so no debug files were downloaded")]
pub(super) struct NoClient;

/// The cached debug file for `build_id`, if the user has named servers and one of them has it.
pub(super) fn fetch(build_id: &[u8]) -> Result<Option<PathBuf>, NoClient> {
    if std::env::var("DEBUGINFOD_URLS").unwrap_or_default().trim().is_empty() {
        return Ok(None);
    }
    // SAFETY: the name is a C string. The library stays loaded for good.
    let library = unsafe { libc::dlopen(c"libdebuginfod.so.1".as_ptr(), libc::RTLD_NOW) };
    if library.is_null() {
        return Err(NoClient);
    }
    let function = |name: &CStr| {
        // SAFETY: the handle is dlopen's and the name is a C string.
        let address = unsafe { libc::dlsym(library, name.as_ptr()) };
        if address.is_null() { Err(NoClient) } else { Ok(address) }
    };
    let addresses =
        (function(c"debuginfod_begin")?, function(c"debuginfod_find_debuginfo")?, function(c"debuginfod_end")?);
    // SAFETY: the types are those of elfutils' debuginfod.h, which also says that on success the caller
    // owns the descriptor and the path. The client is used only between its begin and its end.
    unsafe {
        let begin = std::mem::transmute::<*mut c_void, Begin>(addresses.0);
        let find = std::mem::transmute::<*mut c_void, Find>(addresses.1);
        let end = std::mem::transmute::<*mut c_void, End>(addresses.2);
        let (client, mut name) = (begin(), std::ptr::null_mut());
        if client.is_null() {
            return Ok(None);
        }
        let descriptor = find(client, build_id.as_ptr(), build_id.len() as c_int, &mut name);
        end(client);
        if descriptor < 0 {
            return Ok(None);
        }
        drop(OwnedFd::from_raw_fd(descriptor));
        let path = crate::text::path(CStr::from_ptr(name).to_bytes()).to_owned();
        libc::free(name.cast());
        Ok(Some(path))
    }
}
