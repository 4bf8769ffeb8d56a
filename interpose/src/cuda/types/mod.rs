//! The few of CUDA's types and constants that the hooks need. A test holds them against NVIDIA's headers.

#![forbid(unsafe_code)]

mod copies;
#[cfg(test)]
mod tests;

use std::cell::Cell;

pub use copies::*;

pub type Status = u32;
/// A context, stream, function or any other handle.
pub type Handle = u64;
/// Where a call puts a result.
pub type Out<'a, T = u64> = Option<&'a Cell<T>>;

pub const SUCCESS: Status = 0;
pub const INVALID_VALUE: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;
pub const NO_DEVICE: Status = 100;
pub const NOT_READY: Status = 600;
pub const ILLEGAL_ADDRESS: Status = 700;
pub const NOT_SUPPORTED: Status = 801;

/// The errors with which a kernel kills its context.
pub const FAULTS: [(Status, &str); 11] = [
    (226, "CUDA_ERROR_CONTAINED"),
    (ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"),
    (702, "CUDA_ERROR_LAUNCH_TIMEOUT"),
    (710, "CUDA_ERROR_ASSERT"),
    (714, "CUDA_ERROR_HARDWARE_STACK_ERROR"),
    (715, "CUDA_ERROR_ILLEGAL_INSTRUCTION"),
    (716, "CUDA_ERROR_MISALIGNED_ADDRESS"),
    (717, "CUDA_ERROR_INVALID_ADDRESS_SPACE"),
    (718, "CUDA_ERROR_INVALID_PC"),
    (719, "CUDA_ERROR_LAUNCH_FAILED"),
    (721, "CUDA_ERROR_TENSOR_MEMORY_LEAK"),
];

/// The errors that kill a context through no fault of the program's.
pub const BREAKDOWNS: [(Status, &str); 4] = [
    (214, "CUDA_ERROR_ECC_UNCORRECTABLE"),
    (220, "CUDA_ERROR_NVLINK_UNCORRECTABLE"),
    (810, "CUDA_ERROR_MPS_CLIENT_TERMINATED"),
    (911, "CUDA_ERROR_EXTERNAL_DEVICE"),
];

pub const STREAM_LEGACY: Handle = 1;
pub const STREAM_PER_THREAD: Handle = 2;
pub const STREAM_NON_BLOCKING: u32 = 1;
pub const CAPTURE_MODE_RELAXED: u32 = 2;
pub const REGISTER_MAPPED: u32 = 2;
pub const CONTEXT_SYNCHRONOUS_COPIES: u32 = 0x80;

pub const MEMORY_HOST: u32 = 1;
pub const MEMORY_DEVICE: u32 = 2;
pub const MEMORY_ARRAY: u32 = 3;
pub const OPERAND_POINTER: u32 = 1;
pub const SOURCE_IN_STREAM_ORDER: u32 = 1;

pub const NODE_COPY: u32 = 1;
pub const NODE_MEMSET: u32 = 2;
pub const NODE_COPY_BATCH: u32 = 14;
pub const NODE_FABRIC_BATCH: u32 = 18;

pub const POINTER_CONTEXT: u32 = 1;
pub const POINTER_MEMORY_TYPE: u32 = 2;
pub const POINTER_SYNCHRONOUS_COPIES: u32 = 6;
pub const POINTER_IS_MANAGED: u32 = 8;
pub const POINTER_DEVICE_ORDINAL: u32 = 9;
pub const POINTER_RANGE_START: u32 = 11;
pub const POINTER_RANGE_SIZE: u32 = 12;
pub const DEVICE_CONCURRENT_MANAGED_ACCESS: u32 = 89;
pub const DEVICE_RDMA_WITH_MAPPINGS: u32 = 110;

pub const ALLOCATION_PINNED: u32 = 1;
pub const LOCATION_DEVICE: u32 = 1;
pub const ACCESS_READ_WRITE: u32 = 3;

pub const EXTRA_END: u64 = 0;
pub const EXTRA_BUFFER_POINTER: u64 = 1;
pub const EXTRA_BUFFER_SIZE: u64 = 2;

pub const ACTIVITY_KERNEL: u32 = 3;
pub const ACTIVITY_CONCURRENT_KERNEL: u32 = 10;

/// The start of `CUlaunchConfig`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
}

/// `CUmemLocation`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

/// `CUmemAllocationProp`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct AllocationProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub windows_only: u64,
    pub compression: u8,
    pub rdma_capable: u8,
    pub rest: [u8; 6],
}

/// The start of `CUmemPoolProps`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct PoolProperties {
    pub kind: u32,
    pub handle_types: u32,
}

/// `CUmemAccessDesc`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct AccessDescription {
    pub location: Location,
    pub flags: u32,
}

/// `CUipcMemHandle`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct IpcHandle(pub [u8; 64]);

pub fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}
