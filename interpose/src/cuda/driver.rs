//! The driver calls that cutrace makes for itself. They go past the hooks, and a missing one is an error.
//!
//! The driver validates handles and device addresses, so only host pointers make a call unsafe.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use super::symbol::Symbol;
use super::types::*;

macro_rules! call {
    ($name:ident($($argument:expr => $kind:ty),*)) => {{
        static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
        match SYMBOL.address() {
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

functions! {
    fn current_context() -> Handle = cuCtxGetCurrent;
    fn current_device() -> i32 = cuCtxGetDevice;
    fn push_context(context: Handle) = cuCtxPushCurrent_v2;
    fn pop_context() -> Handle = cuCtxPopCurrent_v2;
    fn synchronize_context() = cuCtxSynchronize;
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
    fn register(address: u64, size: u64, flags: u32) = cuMemHostRegister_v2;
    fn device_alias(address: u64, flags: u32) -> u64 = cuMemHostGetDevicePointer_v2;
    fn pointer_attribute(attribute: u32, address: u64) -> u64 = cuPointerGetAttribute;
    fn set_bytes(address: u64, value: u8, size: u64, stream: Handle) = cuMemsetD8Async;
    fn copy(to: u64, from: u64, size: u64, stream: Handle) = cuMemcpyAsync;
    fn write_word(stream: Handle, address: u64, value: u64, flags: u32) = cuStreamWriteValue64_v2;
    fn granularity(properties: &AllocationProperties, option: u32) -> u64 = cuMemGetAllocationGranularity;
    fn reserve(size: u64, alignment: u64, address: u64, flags: u64) -> u64 = cuMemAddressReserve;
    fn unreserve(address: u64, size: u64) = cuMemAddressFree;
    fn create_memory(size: u64, properties: &AllocationProperties, flags: u64) -> Handle = cuMemCreate;
    fn release_memory(memory: Handle) = cuMemRelease;
    fn map(address: u64, size: u64, offset: u64, memory: Handle, flags: u64) = cuMemMap;
    fn unmap(address: u64, size: u64) = cuMemUnmap;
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
    call!(cuStreamGetId(stream => Handle, &mut id => &mut u64)).map(|()| id)
}

/// Runs `work` with `context` current, and in a way that no thread's capture objects to.
pub fn aside<T>(context: Handle, work: impl FnOnce() -> T) -> T {
    let exchange = |mode: &mut u32| call!(cuThreadExchangeStreamCaptureMode(mode => &mut u32));
    let mut mode = CAPTURE_MODE_RELAXED;
    let exchanged = exchange(&mut mode).is_ok();
    let result = within(context, work);
    if exchanged {
        let _ = exchange(&mut mode);
    }
    result
}

/// Runs `work` with `context` current.
pub fn within<T>(context: Handle, work: impl FnOnce() -> T) -> T {
    let pushed = current_context() != Ok(context) && push_context(context).is_ok();
    let result = work();
    if pushed {
        let _ = pop_context();
    }
    result
}

pub fn load_function(ptx: &CStr, name: &CStr) -> Result<Handle, Status> {
    let (mut module, mut function) = (0, 0);
    call!(cuModuleLoadData(&mut module => &mut Handle, ptx.as_ptr() => *const c_char))?;
    call!(cuModuleGetFunction(&mut function => &mut Handle, module => Handle, name.as_ptr() => *const c_char))?;
    Ok(function)
}

/// Launches a kernel whose only parameter is a `T`.
pub fn launch<T>(function: Handle, blocks: u32, threads: u32, stream: Handle, parameter: &T) -> Result<(), Status> {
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
    /// The name, which lasts as long as the code is loaded.
    pub fn name<'a>(self) -> Option<&'a CStr> {
        let mut name = std::ptr::null();
        let status = match self {
            Self::Function(code) => call!(cuFuncGetName(&mut name => &mut *const c_char, code => Handle)),
            Self::Kernel(code) => call!(cuKernelGetName(&mut name => &mut *const c_char, code => Handle)),
        };
        // SAFETY: on success the driver gave a C string.
        (status.is_ok() && !name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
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
    let mut context = 0;
    primary_context_is_active(device).then_some(())?;
    call!(cuDevicePrimaryCtxRetain(&mut context => &mut Handle, device => i32)).ok()?;
    call!(cuDevicePrimaryCtxRelease_v2(device => i32)).ok().map(|()| context)
}
