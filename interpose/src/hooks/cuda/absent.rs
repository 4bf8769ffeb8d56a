//! Stands for the whole module in a 32-bit process, where no CUDA function is hooked.

use std::ffi::CStr;

pub fn replaces(_name: &CStr) -> bool {
    false
}

pub fn substitute(_name: &CStr, found: usize) -> usize {
    found
}
