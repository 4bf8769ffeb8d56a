//! Finds the real functions behind the hooks. Nothing of CUDA's is linked.

#![forbid(unsafe_code)]

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::host::find_symbol;
use crate::loader::modules;

static DRIVER_START: AtomicUsize = AtomicUsize::new(0);
static DRIVER_END: AtomicUsize = AtomicUsize::new(0);

/// Rises when the driver turns up at another address, after a program has unloaded it.
static DRIVER_LOADS: AtomicUsize = AtomicUsize::new(1);

/// A function of the driver, looked up at its first use.
pub struct Symbol {
    pub name: &'static CStr,
    address: AtomicUsize,
    load: AtomicUsize,
}

impl Symbol {
    /// `name` ends with a NUL.
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("a name has one NUL, at its end") };
        Self { name, address: AtomicUsize::new(0), load: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn address(&self) -> Option<usize> {
        let known = self.address.load(Relaxed);
        if known != 0 && self.load.load(Relaxed) == DRIVER_LOADS.load(Relaxed) {
            return Some(known);
        }
        find_symbol(self.name).inspect(|address| self.set(*address))
    }

    /// For a function that only the driver can have. An old one lacks some that every launch would search for.
    #[inline]
    pub fn address_in_driver(&self) -> Option<usize> {
        if self.load.load(Acquire) == DRIVER_LOADS.load(Relaxed) {
            return Some(self.address.load(Relaxed)).filter(|address| *address != 0);
        }
        let found = self.address();
        if found.is_none() && find_symbol(c"cuInit").is_some() {
            self.set(0);
        }
        found
    }

    pub fn set(&self, address: usize) {
        self.address.store(address, Relaxed);
        self.load.store(DRIVER_LOADS.load(Relaxed), Release);
    }
}

/// Forgets every address if the driver is no longer where it was. A probe often loads and unloads it.
pub fn notice_reload() {
    static LANDMARK: AtomicUsize = AtomicUsize::new(0);
    let now = find_symbol(c"cuInit").unwrap_or(0);
    if ![0, now].contains(&LANDMARK.swap(now, Relaxed)) {
        DRIVER_LOADS.fetch_add(1, Relaxed);
    }
}

/// Notes where the driver's own library lies. A profiler's may export the same names.
pub fn locate_driver() {
    if let Some(driver) =
        modules::all().find(|module| module.is_loaded() && module.file_name().starts_with(b"libcuda.so"))
    {
        DRIVER_START.store(driver.range.start, Relaxed);
        DRIVER_END.store(driver.range.end, Relaxed);
    }
}

#[inline]
pub fn is_driver_code(address: usize) -> bool {
    address < DRIVER_END.load(Relaxed) && address >= DRIVER_START.load(Relaxed)
}
