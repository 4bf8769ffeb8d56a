//! Whether a profiler would see the checker kernel.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::host::getenv;
use super::types::{ACTIVITY_CONCURRENT_KERNEL, ACTIVITY_KERNEL, SUCCESS, Status};

/// The kinds of CUPTI activity that record kernels and are switched on, as bits.
static ACTIVITIES: AtomicU32 = AtomicU32::new(0);
static INJECTED: AtomicBool = AtomicBool::new(false);
static COPIES_EXPECTED: AtomicBool = AtomicBool::new(false);

/// Whether the process runs under Nsight Compute, Nsight Systems or another tool that the driver loads.
pub fn is_injected() -> bool {
    let variables = ["NV_COMPUTE_PROFILER_PERFWORKS_DIR", "NSYS_PROFILING_SESSION_ID", "CUDA_INJECTION64_PATH"];
    let injected = variables.into_iter().any(|name| getenv(name).is_some_and(|value| !value.is_empty()));
    INJECTED.store(injected, Relaxed);
    injected
}

pub fn is_active() -> bool {
    INJECTED.load(Relaxed) || ACTIVITIES.load(Relaxed) != 0
}

/// Notes that a profiler inside the program, such as PyTorch's, switches a kind of activity on or off.
pub fn switch_activity(kind: u32, is_on: bool, status: Status) -> Status {
    if status == SUCCESS && matches!(kind, ACTIVITY_KERNEL | ACTIVITY_CONCURRENT_KERNEL) {
        expect_copies();
        if is_on {
            ACTIVITIES.fetch_or(1 << kind, Relaxed)
        } else {
            ACTIVITIES.fetch_and(!(1 << kind), Relaxed)
        };
    }
    status
}

pub fn expect_copies() {
    COPIES_EXPECTED.store(true, Relaxed);
}

/// Whether any context may be checking by copies.
pub fn copies_expected() -> bool {
    COPIES_EXPECTED.load(Relaxed)
}
