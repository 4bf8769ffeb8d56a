//! Makes another object's functions lead to ours, for the callers that interposition does not reach.
//!
//! Later lookups are turned by changing the object's symbols, and finished ones by changing the words that
//! the loader has filled in.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Release};

use super::dynamic::{Dynamic, Version};
use super::image::Image;
use super::symbols::{self, Object};
use crate::arch::{PAGE, WORD};
use crate::sys::list::List;
use crate::sys::memory::{self, page_start};

/// The symbol version of the hooks that only a redirection leads to. Nobody asks for it, so a program that probes
/// for such a function still finds it only where a library has it.
pub const HIDDEN_VERSION: &[u8] = b"CUTRACE_REDIRECTED";

struct Redirection {
    /// Of the object whose function it is.
    bias: usize,
    original: usize,
    ours: usize,
}

static MADE: List<Redirection> = List::new();

/// A function's address in `object` as it was before any redirection.
pub fn original(object: Dynamic, name: &CStr, version: Version) -> Option<usize> {
    let address = object.address(name, version)?;
    let made = MADE.iter().find(|made| made.ours == address && made.bias == object.bias());
    Some(made.map_or(address, |made| made.original))
}

/// Makes each lookup of one of `names` in `object` give our function of that name.
pub fn symbols<'a>(object: Object, names: impl Iterator<Item = &'a CStr>) {
    let (Some(own), Some(image)) = (symbols::own_object(), object.image()) else { return };
    let theirs = object.dynamic();
    for name in names {
        let Some(ours) = own.dynamic().address(name, Version::Current) else { continue };
        let Some(original) = theirs.address(name, Version::Current).filter(|address| *address != ours) else {
            continue;
        };
        MADE.push(Redirection { bias: theirs.bias(), original, ours });
        for definition in theirs.definitions(name).filter(|definition| definition.is_plain_function()) {
            let value = &raw const definition.symbol.st_value as usize;
            // SAFETY: the word is a symbol's value, and our function takes what the object's does.
            unsafe { overwrite(&image, value, ours.wrapping_sub(theirs.bias())) };
        }
    }
}

/// Does the same for the references that are bound already, and for those in `object`'s table of this name.
/// Only for start-up, when no object can be unloaded.
pub fn references(object: Object, table: &CStr) {
    let Some(code) = object.image().map(|image| image.range()) else { return };
    let replace_in = |image: &Image, slot: usize| {
        if !slot.is_multiple_of(WORD) || !image.range().contains(&slot) {
            return;
        }
        // SAFETY: the loader has written there, or will.
        let bound = unsafe { (slot as *const usize).read_volatile() };
        if code.contains(&bound)
            && let Some(made) = MADE.iter().find(|made| made.original == bound)
        {
            // SAFETY: the word holds a function's address, and our function takes what that one does.
            unsafe { overwrite(image, slot, made.ours) };
        }
    };
    for user in symbols::objects().filter(|user| !user.is_ours()) {
        let Some(image) = user.image() else { continue };
        user.dynamic().relocated_words().for_each(|slot| replace_in(&image, slot));
    }
    if let (Some(image), Some(symbol)) = (object.image(), object.dynamic().find(table, Version::Current)) {
        let start = image.bias.wrapping_add(symbol.st_value as usize);
        (start..start + symbol.st_size as usize).step_by(WORD).for_each(|slot| replace_in(&image, slot));
    }
}

/// # Safety
/// `address` is an aligned word of `image`, whose readers can use both the old value and the new.
unsafe fn overwrite(image: &Image, address: usize, value: usize) {
    let page = page_start(address)..page_start(address) + PAGE;
    // Older linkers put the symbols in the same segment as the code.
    let executable = image.segment_at(address, libc::PF_X).map_or(0, |_| libc::PROT_EXEC);
    let is_read_only = image.segment_at(address, libc::PF_W).is_none() || !memory::is_writable(address);
    // SAFETY: the page ends with the permissions that it had, and has at least those in between.
    unsafe {
        if is_read_only && memory::protect(page.clone(), memory::READ_WRITE | executable).is_err() {
            return;
        }
        AtomicUsize::from_ptr(address as *mut usize).store(value, Release);
        if is_read_only {
            let _ = memory::protect(page, libc::PROT_READ | executable);
        }
    }
}
