//! The ways in which a program reaches a function other than by linking against it.

use std::ffi::CStr;

use crate::check::{allocators, frees};
use crate::env::process;
use crate::hooks::boundary::{Invocation, Next, Pointer};
use crate::hooks::cuda;
use crate::lifecycle;
use crate::loader::dynamic::Version;
use crate::loader::{modules, symbols};
use crate::thread::masks;

pub fn open_library(call: &Invocation, flags: i32) -> Next {
    if flags & libc::RTLD_DEEPBIND != 0 {
        drop(lifecycle::enter(call.caller()));
        allocators::expect_deep_binding();
        // The plugin could unblock a fault's signal unseen.
        masks::give_up();
    }
    Next::Forward
}

/// A lookup in a library's handle passes us by.
fn expect_lookup_in_library(name: &CStr) {
    // A plugin's variables may be passed to a hook before its code has called one.
    modules::rescan_if_changed();
    if allocators::is_allocator_name(name) {
        allocators::expect_direct_lookups();
    } else if name.to_bytes().starts_with(b"_Zn") || name.to_bytes().starts_with(b"_Zd") {
        frees::expect_mixed_families();
    } else if [c"sigprocmask", c"pthread_sigmask"].contains(&name) {
        masks::give_up();
    }
}

/// A hook that is exported only under a version, which `dlsym` passes over, and libc's function behind it.
struct HiddenHook {
    ours: usize,
    libcs: usize,
}

/// `None` where the hook leads to another interposer, which may be the one that is asking for libc's function.
fn hidden_hook(name: &CStr, version: Version) -> Option<HiddenHook> {
    let ours = symbols::objects().find(|object| object.is_ours())?.dynamic();
    if !ours.defines(name) {
        return None;
    }
    let next = symbols::startup_objects_after_ours().find(|object| object.dynamic().defines(name))?;
    let libc = Some(next).filter(|object| object.is_libc())?.dynamic();
    let version = Version::Named(libc.definition(name, version)?.version()?);
    if !ours.definition(name, version)?.is_hidden() {
        return None;
    }
    Some(HiddenHook { ours: ours.address(name, version)?, libcs: libc.address(name, version)? })
}

/// `dlsym` looks at its caller, so every name that is not replaced is forwarded.
pub fn find_symbol(call: &Invocation, handle: usize, name: Pointer, version: Option<Pointer>) -> Next {
    let is_library = ![libc::RTLD_DEFAULT as usize, libc::RTLD_NEXT as usize].contains(&handle);
    if name.is_null() || version.is_some_and(Pointer::is_null) || !process::has_started() && !is_library {
        return Next::Forward;
    }
    let name = name.as_string();
    if is_library && let Some(_context) = lifecycle::enter(call.caller()) {
        expect_lookup_in_library(name);
    }
    // Another interposer asks for the next function, and would be sent back to us.
    if handle == libc::RTLD_NEXT as usize {
        return Next::Forward;
    }
    if cuda::replaces(name) {
        return Next::Return(cuda::substitute(name, call.real()));
    }
    let version = version.map_or(Version::Current, |version| Version::Named(version.as_string().to_bytes()));
    let Some(hook) = hidden_hook(name, version) else { return Next::Forward };
    let found = call.real();
    Next::Return(if found == hook.libcs { hook.ours } else { found })
}
