//! The driver calls that cutrace makes for itself. They go past the hooks, and a missing one is an error.
//!
//! An address that is an integer here is one that the driver looks up among its own allocations, and refuses
//! otherwise. Calls that take any host memory have pointers, and are unsafe.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use super::host;
use super::symbol::Symbol;
use super::types::*;

macro_rules! call {
    ($name:ident($($argument:expr => $kind:ty),*)) => {{
        static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
        match SYMBOL.address_in_driver() {
            Some(address) => {
                // SAFETY: each use spells out the signature that cuda.h gives the function.
                let function = unsafe { transmute::<usize, extern "C" fn($($kind),*) -> Status>(address) };
                check(function($($argument),*))
            }
            None => Err(NOT_SUPPORTED),
        }
    }};
}

/// Declares calls that take values, and perhaps first a place for their result.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? = $symbol:ident;)*) => {
        $(functions!(@one $name ($($argument: $kind),*) $symbol $($result)?);)*
    };
    (@one $name:ident ($($argument:ident: $kind:ty),*) $symbol:ident) => {
        pub fn $name($($argument: $kind),*) -> Result<(), Status> {
            call!($symbol($($argument => $kind),*))
        }
    };
    (@one $name:ident ($($argument:ident: $kind:ty),*) $symbol:ident $result:ty) => {
        pub fn $name($($argument: $kind),*) -> Result<$result, Status> {
            let mut result = <$result>::default();
            call!($symbol(&mut result => &mut $result $(, $argument => $kind)*)).map(|()| result)
        }
    };
}

pub(super) use {call, functions};

functions! {
    fn current_context() -> Handle = cuCtxGetCurrent;
    fn current_device() -> i32 = cuCtxGetDevice;
    fn push_context(context: Handle) = cuCtxPushCurrent_v2;
    fn pop_context() -> Handle = cuCtxPopCurrent_v2;
    fn synchronize_context() = cuCtxSynchronize;
    fn context_flags() -> u32 = cuCtxGetFlags;
    fn set_context_flags(flags: u32) = cuCtxSetFlags;
    fn device_count() -> i32 = cuDeviceGetCount;
    fn device_attribute(attribute: u32, device: i32) -> i32 = cuDeviceGetAttribute;
    fn can_access_peer(device: i32, peer: i32) -> i32 = cuDeviceCanAccessPeer;
    fn create_stream(flags: u32) -> Handle = cuStreamCreate;
    fn synchronize(stream: Handle) = cuStreamSynchronize;
    fn query(stream: Handle) = cuStreamQuery;
    fn allocate(size: u64) -> u64 = cuMemAlloc_v2;
    fn free(address: u64) = cuMemFree_v2;
    fn free_host(address: u64) = cuMemFreeHost;
    fn free_on(address: u64, stream: Handle) = cuMemFreeAsync;
    fn device_alias(address: u64, flags: u32) -> u64 = cuMemHostGetDevicePointer_v2;
    fn pointer_attribute(attribute: u32, address: u64) -> u64 = cuPointerGetAttribute;
    fn set_bytes(address: u64, value: u8, size: u64, stream: Handle) = cuMemsetD8Async;
    fn write_word(stream: Handle, address: u64, value: u64, flags: u32) = cuStreamWriteValue64_v2;
    fn granularity(properties: &AllocationProperties, option: u32) -> u64 = cuMemGetAllocationGranularity;
    fn reserve(size: u64, alignment: u64, address: u64, flags: u64) -> u64 = cuMemAddressReserve;
    fn unreserve(address: u64, size: u64) = cuMemAddressFree;
    fn create_memory(size: u64, properties: &AllocationProperties, flags: u64) -> Handle = cuMemCreate;
    fn release_memory(memory: Handle) = cuMemRelease;
    fn map(address: u64, size: u64, offset: u64, memory: Handle, flags: u64) = cuMemMap;
    fn unmap(address: u64, size: u64) = cuMemUnmap;
}

/// Pins host memory, and maps it into the current context.
///
/// # Safety
/// The memory stays mapped for as long as the context lives, and may change at any time.
pub unsafe fn register(start: *mut u8, size: usize) -> Result<(), Status> {
    call!(cuMemHostRegister_v2(start => *mut u8, size => usize, REGISTER_MAPPED => u32))
}

/// # Safety
/// `size` bytes at `to` can be written until the stream has made the copy.
pub unsafe fn download(to: *mut u8, from: u64, size: u64, stream: Handle) -> Result<(), Status> {
    call!(cuMemcpyDtoHAsync_v2(to => *mut u8, from => u64, size => u64, stream => Handle))
}

/// # Safety
/// `size` bytes at `from` can be read until the stream has made the copy.
pub unsafe fn upload(to: u64, from: *const u8, size: u64, stream: Handle) -> Result<(), Status> {
    call!(cuMemcpyHtoDAsync_v2(to => u64, from => *const u8, size => u64, stream => Handle))
}

/// The current device's free and total memory.
pub fn memory_info() -> Result<(u64, u64), Status> {
    let (mut free, mut total) = (0, 0);
    call!(cuMemGetInfo_v2(&mut free => &mut u64, &mut total => &mut u64))?;
    Ok((free, total))
}

pub fn set_access(address: u64, size: u64, access: &AccessDescription) -> Result<(), Status> {
    call!(cuMemSetAccess(address => u64, size => u64, access => &AccessDescription, 1 => u64))
}

/// The start and size of the driver's allocation that holds `address`.
pub fn address_range(address: u64) -> Result<(u64, u64), Status> {
    let (mut start, mut size) = (0, 0);
    call!(cuMemGetAddressRange_v2(&mut start => &mut u64, &mut size => &mut u64, address => u64))?;
    Ok((start, size))
}

pub fn primary_context_is_active(device: i32) -> bool {
    let (mut flags, mut active) = (0, 0);
    call!(cuDevicePrimaryCtxGetState(device => i32, &mut flags => &mut u32, &mut active => &mut i32)).is_ok()
        && active != 0
}

/// Whether work given to the stream runs. This is the only question that does not spoil a capture.
pub fn executes(stream: Handle) -> bool {
    let mut capture = 0;
    call!(cuStreamIsCapturing(stream => Handle, &mut capture => &mut u32)).is_ok() && capture == 0
}

/// The stream's context. For a green context that is the primary one, which owns its memory.
pub fn context_of(stream: Handle) -> Result<Handle, Status> {
    let (mut context, mut green) = (0, 0);
    call!(cuStreamGetCtx_v2(stream => Handle, &mut context => &mut Handle, &mut green => &mut Handle))
        .or_else(|_| call!(cuStreamGetCtx(stream => Handle, &mut context => &mut Handle)))?;
    Ok(context)
}

/// Unlike its handle, a stream's id is not reused, and tells the threads' default streams apart.
pub fn stream_id(stream: Handle) -> Result<u64, Status> {
    let mut id = 0;
    match call!(cuStreamGetId(stream => Handle, &mut id => &mut u64)) {
        // Drivers before CUDA 12.0 have no ids. No handle is as small as a thread's id.
        Err(NOT_SUPPORTED) if stream == STREAM_PER_THREAD => Ok(STREAM_PER_THREAD + u64::from(host::thread_id())),
        Err(NOT_SUPPORTED) => Ok(stream),
        result => result.map(|()| id),
    }
}

/// Runs `work` with `context` current, and in a way that no thread's capture objects to.
pub fn aside<T>(context: Handle, work: impl FnOnce() -> T) -> T {
    relaxed(|| within(context, work))
}

/// Runs `work` in a way that no thread's capture objects to.
pub fn relaxed<T>(work: impl FnOnce() -> T) -> T {
    let exchange = |mode: &mut u32| call!(cuThreadExchangeStreamCaptureMode(mode => &mut u32));
    let mut mode = CAPTURE_MODE_RELAXED;
    let exchanged = exchange(&mut mode).is_ok();
    let result = work();
    if exchanged {
        let _ = exchange(&mut mode);
    }
    result
}

/// Runs `work` with `context` current, unless that is null.
pub fn within<T>(context: Handle, work: impl FnOnce() -> T) -> T {
    let pushed = context != 0 && current_context() != Ok(context) && push_context(context).is_ok();
    let result = work();
    if pushed {
        let _ = pop_context();
    }
    result
}

pub fn load_functions<const N: usize>(ptx: &CStr, names: [&CStr; N]) -> Result<[Handle; N], Status> {
    let (mut module, mut functions) = (0, [0; N]);
    call!(cuModuleLoadData(&mut module => &mut Handle, ptx.as_ptr() => *const c_char))?;
    for (function, name) in functions.iter_mut().zip(names) {
        call!(cuModuleGetFunction(function => &mut Handle, module => Handle, name.as_ptr() => *const c_char))?;
    }
    Ok(functions)
}

/// # Safety
/// The kernel's only parameter is a `T`.
pub unsafe fn launch<T>(
    function: Handle,
    blocks: u32,
    threads: u32,
    stream: Handle,
    parameter: &T,
) -> Result<(), Status> {
    call!(cuLaunchKernel(
        function => Handle, blocks => u32, 1 => u32, 1 => u32, threads => u32, 1 => u32, 1 => u32, 0 => u32,
        stream => Handle, &parameter => &&T, std::ptr::null() => *const c_void
    ))
}

/// What a launch was given: a function in one context, or a kernel of a library. Each has its own queries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Function(Handle),
    Kernel(Handle),
}

impl Code {
    pub fn name(self) -> Option<Vec<u8>> {
        // SAFETY: the driver keeps the string while the code is loaded, and the program is launching that code.
        self.name_address().map(|name| unsafe { CStr::from_ptr(name) }.to_bytes().to_vec())
    }

    /// Where the driver keeps the name, which tells this code from earlier code with the same handle.
    pub fn name_address(self) -> Option<*const c_char> {
        let mut name = std::ptr::null();
        let status = match self {
            Self::Function(code) => call!(cuFuncGetName(&mut name => &mut *const c_char, code => Handle)),
            Self::Kernel(code) => call!(cuKernelGetName(&mut name => &mut *const c_char, code => Handle)),
        };
        Some(name).filter(|name| status.is_ok() && !name.is_null())
    }

    /// A parameter's offset and size.
    pub fn parameter(self, index: usize) -> Result<(usize, usize), Status> {
        let (mut offset, mut size) = (0, 0);
        match self {
            Self::Function(code) => call!(cuFuncGetParamInfo(
                code => Handle, index => usize, &mut offset => &mut usize, &mut size => &mut usize
            )),
            Self::Kernel(code) => call!(cuKernelGetParamInfo(
                code => Handle, index => usize, &mut offset => &mut usize, &mut size => &mut usize
            )),
        }?;
        Ok((offset, size))
    }
}

/// A device's primary context, if it is active.
pub fn primary_context(device: i32) -> Option<Handle> {
    if !primary_context_is_active(device) {
        return None;
    }
    let mut context = 0;
    call!(cuDevicePrimaryCtxRetain(&mut context => &mut Handle, device => i32)).ok()?;
    call!(cuDevicePrimaryCtxRelease_v2(device => i32)).ok().map(|()| context)
}
