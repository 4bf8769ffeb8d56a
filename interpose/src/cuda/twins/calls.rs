//! The driver calls that only twins need, made as in [`driver`](crate::cuda::driver).

use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::ops::Range;

use crate::cuda::arguments::{Arguments, PointerList};
use crate::cuda::driver::{self, call, functions};
use crate::cuda::symbol::Symbol;
use crate::cuda::types::{Handle, NOT_SUPPORTED, Status, check};

pub const EVENT_WITHOUT_TIMING: u32 = 2;
pub const LIMIT_STACK_SIZE: u32 = 0;
pub const DEVICE_MULTIPROCESSORS: u32 = 16;
pub const DEVICE_MAJOR: u32 = 75;
pub const DEVICE_MINOR: u32 = 76;

pub const FUNCTION_MOST_THREADS: u32 = 0;
pub const FUNCTION_SHARED_BYTES: u32 = 1;
pub const FUNCTION_LOCAL_BYTES: u32 = 3;
pub const FUNCTION_REGISTERS: u32 = 4;
pub const FUNCTION_ARCHITECTURE: u32 = 5;
/// What a program can set: the limit and carve-out of shared memory, and the size and scheduling of clusters.
pub const FUNCTION_SETTINGS: [u32; 7] = [8, 9, 11, 12, 13, 14, 15];

pub const GRAPH_MEMORY_PEAK: u32 = 3;
pub const NODE_KERNEL: u32 = 0;
pub const NODE_GRAPH: u32 = 4;
pub const NODE_CONDITIONAL: u32 = 13;
pub const JIT_GENERATE_LINE_INFO: u32 = 13;

functions! {
    fn create_event(flags: u32) -> Handle = cuEventCreate;
    fn destroy_event(event: Handle) = cuEventDestroy_v2;
    fn query_event(event: Handle) = cuEventQuery;
    fn record_context(context: Handle, event: Handle) = cuCtxRecordEvent;
    fn limit(which: u32) -> u64 = cuCtxGetLimit;
    fn library_of(kernel: Handle) -> Handle = cuKernelGetLibrary;
    fn function_of(kernel: Handle) -> Handle = cuKernelGetFunction;
    fn module_of(function: Handle) -> Handle = cuFuncGetModule;
    fn unload(module: Handle) = cuModuleUnload;
    fn attribute(which: u32, function: Handle) -> i32 = cuFuncGetAttribute;
    fn set_attribute(function: Handle, which: u32, value: i32) = cuFuncSetAttribute;
    fn resident_blocks(function: Handle, threads: i32, shared_bytes: u64) -> i32 = cuOccupancyMaxActiveBlocksPerMultiprocessor;
    fn clone_graph(graph: Handle) -> Handle = cuGraphClone;
    fn destroy_graph(graph: Handle) = cuGraphDestroy;
}

/// Whether any graph has ever had memory of its own.
pub fn graphs_have_allocated() -> bool {
    (0..driver::device_count().unwrap_or(0)).any(|device| {
        let mut bytes = 0;
        let asked =
            call!(cuDeviceGetGraphMemAttribute(device => i32, GRAPH_MEMORY_PEAK => u32, &mut bytes => &mut u64));
        asked.is_ok() && bytes > 0
    })
}

/// Also a capture that has been spoilt.
pub fn is_capturing(stream: Handle) -> bool {
    let mut capture = 0;
    call!(cuStreamIsCapturing(stream => Handle, &mut capture => &mut u32)).is_ok() && capture != 0
}

/// Compiles PTX with line information, so that a core dump can say where in it a fault was.
pub fn load(ptx: &CStr) -> Result<Handle, Status> {
    let (mut module, mut option, mut value) = (0, JIT_GENERATE_LINE_INFO, 1);
    call!(cuModuleLoadDataEx(
        &mut module => &mut Handle, ptx.as_ptr() => *const c_char, 1 => u32, &mut option => &mut u32, &mut value => &mut u64
    ))?;
    Ok(module)
}

pub fn function(module: Handle, name: &CStr) -> Result<Handle, Status> {
    let mut function = 0;
    call!(cuModuleGetFunction(&mut function => &mut Handle, module => Handle, name.as_ptr() => *const c_char))?;
    Ok(function)
}

pub fn variable(module: Handle, name: &CStr) -> Result<Range<u64>, Status> {
    let (mut start, mut size) = (0, 0);
    call!(cuModuleGetGlobal_v2(
        &mut start => &mut u64, &mut size => &mut u64, module => Handle, name.as_ptr() => *const c_char
    ))?;
    Ok(start..start + size)
}

pub fn nodes(graph: Handle) -> Result<Vec<Handle>, Status> {
    let list =
        |nodes, count: &mut usize| call!(cuGraphGetNodes(graph => Handle, nodes => *mut Handle, count => &mut usize));
    let mut count = 0;
    list(std::ptr::null_mut(), &mut count)?;
    let mut nodes = vec![0; count];
    if count > 0 {
        list(nodes.as_mut_ptr(), &mut count)?;
    }
    nodes.truncate(count);
    Ok(nodes)
}

pub fn node_type(node: Handle) -> Result<u32, Status> {
    let mut kind = 0;
    call!(cuGraphNodeGetType(node => Handle, &mut kind => &mut u32)).map(|()| kind)
}

pub fn child_graph(node: Handle) -> Result<Handle, Status> {
    let mut graph = 0;
    call!(cuGraphChildGraphNodeGetGraph(node => Handle, &mut graph => &mut Handle)).map(|()| graph)
}

/// Makes an executable graph run what `graph` says.
pub fn update_graph(runnable: Handle, graph: Handle) -> Result<(), Status> {
    let mut result = [0; 3];
    call!(cuGraphExecUpdate_v2(runnable => Handle, graph => Handle, &mut result => &mut [u64; 3]))
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`. One comes only from the driver, or from a call that the driver has accepted.
#[repr(C)]
pub struct KernelNode {
    function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    each: PointerList,
    packed: PointerList,
    kernel: Handle,
    context: Handle,
}

impl KernelNode {
    /// Lends a node's parameters to `look`. Graphs are not shared between threads, so only `look` could change them.
    pub fn inspect<T>(node: Handle, look: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        let mut own = Self::new(0, ([0; 3], [0; 3], 0), std::ptr::null());
        call!(cuGraphKernelNodeGetParams_v2(node => Handle, &mut own => &mut Self)).ok()?;
        look(&own)
    }

    fn new(function: Handle, (grid, block, shared_bytes): Dimensions, each: PointerList) -> Self {
        Self { function, grid, block, shared_bytes, each, packed: std::ptr::null(), kernel: 0, context: 0 }
    }

    pub fn arguments(&self) -> Arguments<'_> {
        let function = if self.function == 0 { self.kernel } else { self.function };
        // SAFETY: the driver has made or accepted these lists for this function, and they last as long as `self`.
        unsafe { Arguments::new(function, self.each, self.packed) }
    }
}

/// A launch's grid, block and dynamic shared memory.
pub type Dimensions = ([u32; 3], [u32; 3], u32);

/// Has a kernel node run `twin`: in the executable graph if one is given, and else in its own graph.
pub fn set_node(runnable: Option<Handle>, node: Handle, twin: &super::launch::Substitute) -> Result<(), Status> {
    twin.call(|function, each| {
        let parameters = KernelNode::new(function, twin.dimensions(), each);
        match runnable {
            Some(runnable) => call!(cuGraphExecKernelNodeSetParams_v2(
                runnable => Handle, node => Handle, &parameters => &KernelNode
            )),
            None => call!(cuGraphKernelNodeSetParams_v2(node => Handle, &parameters => &KernelNode)),
        }
    })
}
