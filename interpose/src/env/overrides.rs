//! Sets a variable while other threads may be reading the environment.
//!
//! A library's constructor can start threads before ours runs, and `setenv` frees the array that they read.
//! This replaces the array in one store, and frees nothing.

use std::ffi::{CString, c_char};
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::identity::{environ, strings, value_of};

pub fn set(name: &str, value: Vec<u8>) {
    let Ok(entry) = CString::new([name.as_bytes(), b"=", &value].concat()) else { return };
    let entry = entry.into_raw().cast_const();
    let with_entry = |old: *mut *const c_char| {
        // SAFETY: libc keeps `environ` null, or an array of strings that ends with a null pointer.
        let others = unsafe { strings(old) }.filter(|other| value_of(other, name).is_none());
        let new: Vec<_> = others.map(|other| other.as_ptr()).chain([entry, std::ptr::null()]).collect();
        Some(new.leak().as_mut_ptr())
    };
    // SAFETY: libc lets a program point `environ` at an array of its own, which it then never frees.
    let _ = unsafe { environ.fetch_update(AcqRel, Acquire, with_entry) };
}
