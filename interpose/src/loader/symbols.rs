//! Finding the functions that the hooks stand in front of.

use std::ffi::CStr;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::dynamic::{Dynamic, Version};
use super::image::{Image, LinkMap};
use super::{modules, redirect};
use crate::arch::builtins;
use crate::env::identity::{self, StringArray};

#[repr(C)]
struct Debug {
    version: i32,
    first: *const LinkMap,
}

unsafe extern "C" {
    static _r_debug: Debug;
    static _DYNAMIC: u8;
}

/// An object that was loaded at start-up, and is never unloaded.
#[derive(Clone, Copy)]
pub struct Object(&'static LinkMap);

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Object {
    pub fn dynamic(self) -> Dynamic {
        // SAFETY: the loader's own description of a loaded object.
        unsafe { Dynamic::new(self.0.bias, self.0.dynamic) }
    }

    pub fn name(self) -> &'static [u8] {
        // SAFETY: every object has a name, if an empty one.
        unsafe { CStr::from_ptr(self.0.name) }.to_bytes()
    }

    pub fn image(self) -> Option<Image> {
        modules::at(self.0.dynamic).map(|module| module.image)
    }

    pub fn is_ours(self) -> bool {
        self.0.dynamic == &raw const _DYNAMIC as usize
    }

    pub fn is_libc(self) -> bool {
        self.dynamic().defines(c"gnu_get_libc_version")
    }
}

/// The objects in search order, without a lock. Past those of start-up the list may be changing, so
/// take from it only until something that is known to be there turns up, or while there is one thread.
pub fn objects() -> impl Iterator<Item = Object> {
    // SAFETY: the loader filled in the list before it ran any code of ours.
    unsafe { std::iter::successors(_r_debug.first.as_ref(), |map| map.next.as_ref()).map(Object) }
}

pub fn own_object() -> Option<Object> {
    objects().find(|object| object.is_ours())
}

pub fn objects_after_ours() -> impl Iterator<Item = Object> {
    objects().skip_while(|object| !object.is_ours()).skip(1)
}

/// Counts the objects of start-up, which are the ones that are safe to search at any time.
pub fn count_startup_objects() {
    STARTUP_OBJECTS.store(objects_after_ours().count(), Relaxed);
}

static STARTUP_OBJECTS: AtomicUsize = AtomicUsize::new(usize::MAX);

pub fn startup_objects_after_ours() -> impl Iterator<Item = Object> {
    objects_after_ours().take(STARTUP_OBJECTS.load(Relaxed))
}

pub fn libc() -> Option<Dynamic> {
    objects_after_ours().find(|object| object.is_libc()).map(Object::dynamic)
}

pub fn in_libc(name: &CStr) -> Option<usize> {
    libc()?.address(name, Version::Current)
}

/// Whether libc's own allocator has taken any memory from the kernel.
pub fn libc_has_heap() -> bool {
    let Some(address) = in_libc(c"mallinfo") else { return false };
    // SAFETY: that is the type of libc's `mallinfo`, which only reads its allocator's state.
    let info = unsafe { std::mem::transmute::<usize, extern "C" fn() -> libc::mallinfo>(address) }();
    info.arena != 0 || info.hblks != 0
}

/// This library's path, as the loader was given it.
pub fn own_name() -> &'static [u8] {
    own_object().map_or(&[], Object::name)
}

/// Tells `identity` where the loader has the program's arguments.
pub fn find_arguments() {
    let variable = objects_after_ours().find_map(|object| object.dynamic().address(c"_dl_argv", Version::Current));
    if let Some(variable) = variable {
        // SAFETY: `_dl_argv` is the loader's pointer into the kernel's array, set before any other code runs.
        unsafe { identity::remember_arguments(*(variable as *const StringArray)) };
    }
}

/// The first definition in any object after ours, also in one that was loaded later or privately.
pub fn find_anywhere(name: &CStr) -> Option<usize> {
    let (mut past_ours, mut found) = (false, None);
    Image::for_each(|image| {
        if past_ours {
            found = image.dynamic().and_then(|dynamic| redirect::original(dynamic, name, Version::Current));
        }
        past_ours |= image.range().contains(&(&raw const _DYNAMIC as usize));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

/// Switches our own copies and comparisons to libc's fast ones.
pub fn adopt_builtins() {
    let Some(libc) = libc() else { return };
    for (name, pointer) in builtins::ALL {
        if let Some(address) = libc.address(name, Version::Current) {
            pointer.store(address as *mut (), Relaxed);
        }
    }
}

/// The definition that the program would have got without us, looked up on first use.
pub struct Real {
    name: &'static CStr,
    version: Version<'static>,
    address: AtomicUsize,
}

impl Real {
    pub const fn new(name: &'static CStr) -> Self {
        Self::versioned(name, Version::Current)
    }

    pub const fn versioned(name: &'static CStr, version: Version<'static>) -> Self {
        Self { name, version, address: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.resolve(),
            address => address,
        }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    pub fn exists(&self) -> bool {
        self.address() != unimplemented as *const () as usize
    }

    #[cold]
    fn resolve(&self) -> usize {
        let found = startup_objects_after_ours()
            .find_map(|object| redirect::original(object.dynamic(), self.name, self.version));
        let address = found.unwrap_or(unimplemented as *const () as usize);
        self.address.store(address, Relaxed);
        address
    }

    /// # Safety
    /// The function takes these integers or pointers, or the first few of them, and calling it is sound.
    #[inline(always)]
    pub unsafe fn call<const N: usize>(&self, args: [usize; N]) -> usize {
        // SAFETY: the address is this function's, which takes these arguments; or a stand-in's, which takes none.
        unsafe { call_address(self.address(), args) }
    }
}

/// # Safety
/// As for [`Real::call`].
#[inline(always)]
pub unsafe fn call_address<const N: usize>(address: usize, args: [usize; N]) -> usize {
    type Three = unsafe extern "C" fn(usize, usize, usize) -> usize;
    type Six = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
    type Seven = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
    let arg = |index: usize| if index < N { args[index] } else { 0 };
    // SAFETY: the C calling convention lets a function ignore arguments past its own.
    unsafe {
        match N {
            ..=3 => std::mem::transmute::<usize, Three>(address)(arg(0), arg(1), arg(2)),
            4..=6 => std::mem::transmute::<usize, Six>(address)(arg(0), arg(1), arg(2), arg(3), arg(4), arg(5)),
            _ => std::mem::transmute::<usize, Seven>(address)(arg(0), arg(1), arg(2), arg(3), arg(4), arg(5), arg(6)),
        }
    }
}

/// Stands in for a function that this libc lacks and that a program found only because we export it.
extern "C" fn unimplemented() -> isize {
    crate::sys::set_errno(libc::ENOSYS);
    -1
}

/// `real!(c"name")` is that function's [`Real`].
macro_rules! real {
    ($name:expr) => {{
        static REAL: $crate::loader::symbols::Real = $crate::loader::symbols::Real::new($name);
        &REAL
    }};
}
pub(crate) use real;
