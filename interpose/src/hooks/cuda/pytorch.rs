//! The two functions of libc10 through which PyTorch's CUDA allocator tells its profiler what it does.
//!
//! Their mangled names spell out their parameters, so a version that changes those is not hooked at all.

use std::cmp::Ordering;

use crate::cuda::symbol::Symbol;
use crate::cuda::{state, tensors};
use crate::lifecycle;

/// `c10::Device`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Device {
    kind: i8,
    index: i8,
}

impl Device {
    /// Its number, if it is a CUDA device that this process has allocated on.
    fn of_cuda(self) -> Option<u16> {
        const CUDA: i8 = 1;
        if self.kind != CUDA || !state::is_used() {
            return None;
        }
        lifecycle::ensure_traced();
        self.index.try_into().ok()
    }
}

/// Exports a hook that looks at a call and then makes it.
macro_rules! observe {
    ($symbol:literal ($($parameter:ident: $kind:ty),*) $body:block) => {
        const _: () = {
            static REAL: Symbol = Symbol::new(concat!($symbol, "\0"));
            extern "C" fn hook($($parameter: $kind),*) {
                $body
                if let Some(real) = REAL.address() {
                    // SAFETY: the symbol's name encodes these parameters, and its header gives it no result.
                    unsafe { std::mem::transmute::<usize, extern "C" fn($($kind),*)>(real)($($parameter),*) }
                }
            }
            plain_entry_point!($symbol, hook);
        };
    };
}

observe! {
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
    (address: usize, change: isize, allocated: usize, reserved: usize, device: Device) {
        let size = change.unsigned_abs() as u64;
        match (device.of_cuda(), change.cmp(&0)) {
            (Some(device), Ordering::Greater) => tensors::allocated(address as u64, size, device),
            (Some(device), Ordering::Less) => tensors::freed(address as u64, size, device),
            _ => {}
        }
    }
}

observe! {
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
    (size: isize, allocated: usize, reserved: usize, device: Device) {
        if let Some(device) = device.of_cuda() {
            tensors::ran_out(size as u64, device, reserved.saturating_sub(allocated) as u64);
        }
    }
}
