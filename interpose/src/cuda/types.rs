//! The few of CUDA's types and constants that the hooks need. A test holds them against NVIDIA's headers.

use std::cell::Cell;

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
pub const NOT_SUPPORTED: Status = 801;

/// The errors with which a kernel kills its context.
pub const FAULTS: [(Status, &str); 8] = [
    (700, "CUDA_ERROR_ILLEGAL_ADDRESS"),
    (710, "CUDA_ERROR_ASSERT"),
    (714, "CUDA_ERROR_HARDWARE_STACK_ERROR"),
    (715, "CUDA_ERROR_ILLEGAL_INSTRUCTION"),
    (716, "CUDA_ERROR_MISALIGNED_ADDRESS"),
    (717, "CUDA_ERROR_INVALID_ADDRESS_SPACE"),
    (718, "CUDA_ERROR_INVALID_PC"),
    (719, "CUDA_ERROR_LAUNCH_FAILED"),
];

pub const STREAM_LEGACY: Handle = 1;
pub const STREAM_PER_THREAD: Handle = 2;
pub const STREAM_NON_BLOCKING: u32 = 1;
pub const CAPTURE_MODE_RELAXED: u32 = 2;
pub const REGISTER_MAPPED: u32 = 2;

pub const MEMORY_HOST: u32 = 1;
pub const MEMORY_DEVICE: u32 = 2;
pub const MEMORY_ARRAY: u32 = 3;
pub const OPERAND_POINTER: u32 = 1;

pub const POINTER_MEMORY_TYPE: u32 = 2;
pub const POINTER_IS_MANAGED: u32 = 8;
pub const POINTER_DEVICE_ORDINAL: u32 = 9;
pub const POINTER_RANGE_START: u32 = 11;
pub const POINTER_RANGE_SIZE: u32 = 12;
pub const DEVICE_CONCURRENT_MANAGED_ACCESS: u32 = 89;

pub const ALLOCATION_PINNED: u32 = 1;
pub const LOCATION_DEVICE: u32 = 1;
pub const ACCESS_READ_WRITE: u32 = 3;

pub const EXTRA_END: u64 = 0;
pub const EXTRA_BUFFER_POINTER: u64 = 1;
pub const EXTRA_BUFFER_SIZE: u64 = 2;

pub const ACTIVITY_KERNEL: u32 = 3;
pub const ACTIVITY_CONCURRENT_KERNEL: u32 = 10;

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Side2d {
    pub x: u64,
    pub y: u64,
    pub memory: u32,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
    pub pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Copy2d {
    pub from: Side2d,
    pub to: Side2d,
    pub width: u64,
    pub height: u64,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Side3d {
    pub x: u64,
    pub y: u64,
    pub z: u64,
    pub level: u64,
    pub memory: u32,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
    pub context: Handle,
    pub pitch: u64,
    pub height: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Copy3d {
    pub from: Side3d,
    pub to: Side3d,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct BatchSide {
    pub kind: u32,
    pub address: u64,
    pub row_length: u64,
    pub layer_height: u64,
    pub location: Location,
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct BatchCopy3d {
    pub from: BatchSide,
    pub to: BatchSide,
    pub extent: [u64; 3],
    pub order: u32,
    pub flags: u32,
}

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
    pub rest: [u64; 2],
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

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    macro_rules! facts {
        ($($theirs:literal = $ours:expr),* $(,)?) => { vec![$(($theirs, $ours as u64)),*] };
    }

    #[test]
    #[ignore = "needs NVIDIA's headers: set CUDA_INCLUDE to the folder that holds cuda.h and cupti.h"]
    fn declarations_match_nvidias_headers() {
        let mut facts = facts![
            "CUDA_ERROR_INVALID_VALUE" = INVALID_VALUE,
            "CUDA_ERROR_OUT_OF_MEMORY" = OUT_OF_MEMORY,
            "CUDA_ERROR_NO_DEVICE" = NO_DEVICE,
            "CUDA_ERROR_NOT_READY" = NOT_READY,
            "CUDA_ERROR_NOT_SUPPORTED" = NOT_SUPPORTED,
            "(size_t)CU_STREAM_LEGACY" = STREAM_LEGACY,
            "(size_t)CU_STREAM_PER_THREAD" = STREAM_PER_THREAD,
            "CU_STREAM_NON_BLOCKING" = STREAM_NON_BLOCKING,
            "CU_STREAM_CAPTURE_MODE_RELAXED" = CAPTURE_MODE_RELAXED,
            "CU_MEMHOSTREGISTER_DEVICEMAP" = REGISTER_MAPPED,
            "CU_MEMORYTYPE_HOST" = MEMORY_HOST,
            "CU_MEMORYTYPE_DEVICE" = MEMORY_DEVICE,
            "CU_MEMORYTYPE_ARRAY" = MEMORY_ARRAY,
            "CU_MEMCPY_OPERAND_TYPE_POINTER" = OPERAND_POINTER,
            "CU_POINTER_ATTRIBUTE_MEMORY_TYPE" = POINTER_MEMORY_TYPE,
            "CU_POINTER_ATTRIBUTE_IS_MANAGED" = POINTER_IS_MANAGED,
            "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL" = POINTER_DEVICE_ORDINAL,
            "CU_POINTER_ATTRIBUTE_RANGE_START_ADDR" = POINTER_RANGE_START,
            "CU_POINTER_ATTRIBUTE_RANGE_SIZE" = POINTER_RANGE_SIZE,
            "CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS" = DEVICE_CONCURRENT_MANAGED_ACCESS,
            "CU_MEM_ALLOCATION_TYPE_PINNED" = ALLOCATION_PINNED,
            "CU_MEM_LOCATION_TYPE_DEVICE" = LOCATION_DEVICE,
            "CU_MEM_ACCESS_FLAGS_PROT_READWRITE" = ACCESS_READ_WRITE,
            "CU_LAUNCH_PARAM_END_AS_INT" = EXTRA_END,
            "CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT" = EXTRA_BUFFER_POINTER,
            "CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT" = EXTRA_BUFFER_SIZE,
            "CUPTI_ACTIVITY_KIND_KERNEL" = ACTIVITY_KERNEL,
            "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL" = ACTIVITY_CONCURRENT_KERNEL,
            "sizeof(CUDA_MEMCPY2D)" = size_of::<Copy2d>(),
            "offsetof(CUDA_MEMCPY2D, srcMemoryType)" = offset_of!(Copy2d, from.memory),
            "offsetof(CUDA_MEMCPY2D, dstY)" = offset_of!(Copy2d, to.y),
            "offsetof(CUDA_MEMCPY2D, dstHost)" = offset_of!(Copy2d, to.host),
            "offsetof(CUDA_MEMCPY2D, dstDevice)" = offset_of!(Copy2d, to.device),
            "offsetof(CUDA_MEMCPY2D, dstPitch)" = offset_of!(Copy2d, to.pitch),
            "offsetof(CUDA_MEMCPY2D, Height)" = offset_of!(Copy2d, height),
            "sizeof(CUDA_MEMCPY3D)" = size_of::<Copy3d>(),
            "sizeof(CUDA_MEMCPY3D_PEER)" = size_of::<Copy3d>(),
            "offsetof(CUDA_MEMCPY3D, srcZ)" = offset_of!(Copy3d, from.z),
            "offsetof(CUDA_MEMCPY3D, dstMemoryType)" = offset_of!(Copy3d, to.memory),
            "offsetof(CUDA_MEMCPY3D, dstDevice)" = offset_of!(Copy3d, to.device),
            "offsetof(CUDA_MEMCPY3D, dstHeight)" = offset_of!(Copy3d, to.height),
            "offsetof(CUDA_MEMCPY3D_PEER, dstPitch)" = offset_of!(Copy3d, to.pitch),
            "offsetof(CUDA_MEMCPY3D_PEER, Depth)" = offset_of!(Copy3d, depth),
            "sizeof(CUDA_MEMCPY3D_BATCH_OP)" = size_of::<BatchCopy3d>(),
            "offsetof(CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight)" = offset_of!(BatchCopy3d, to.layer_height),
            "offsetof(CUDA_MEMCPY3D_BATCH_OP, extent)" = offset_of!(BatchCopy3d, extent),
            "offsetof(CUlaunchConfig, blockDimX)" = offset_of!(LaunchConfig, block),
            "offsetof(CUlaunchConfig, hStream)" = offset_of!(LaunchConfig, stream),
            "sizeof(CUmemAllocationProp)" = size_of::<AllocationProperties>(),
            "offsetof(CUmemAllocationProp, location)" = offset_of!(AllocationProperties, location),
            "offsetof(CUmemPoolProps, handleTypes)" = offset_of!(PoolProperties, handle_types),
            "sizeof(CUmemAccessDesc)" = size_of::<AccessDescription>(),
            "sizeof(CUipcMemHandle)" = size_of::<IpcHandle>(),
        ];
        facts.extend(FAULTS.map(|(status, name)| (name, u64::from(status))));
        let mut compiler = Command::new("gcc")
            .args(["-fsyntax-only", "-xc", "-includestddef.h", "-includecuda.h", "-includecupti.h", "-", "-I"])
            .arg(std::env::var_os("CUDA_INCLUDE").expect("CUDA_INCLUDE"))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        for (theirs, ours) in facts {
            writeln!(compiler.stdin.as_ref().unwrap(), "_Static_assert({theirs} == {ours}, \"{theirs}\");").unwrap();
        }
        assert!(compiler.wait().unwrap().success());
    }
}
