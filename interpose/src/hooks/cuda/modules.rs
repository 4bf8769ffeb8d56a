//! What twins and core dumps need to see: code being loaded and linked, and graphs being captured and made.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use crate::cuda::dump::settings;
use crate::cuda::symbol::Symbol;
use crate::cuda::twins::graphs::{self, KernelNode};
use crate::cuda::twins::images::CodeImage;
use crate::cuda::twins::{gate, sources};
use crate::cuda::types::*;

pub fn on_success(status: Status, then: impl FnOnce()) -> Status {
    if status == SUCCESS {
        then();
    }
    status
}

/// Passes on what a successful call has put out.
fn with_result(out: Out, status: Status, then: impl FnOnce(u64)) -> Status {
    on_success(status, || out.map(|out| then(out.get())).unwrap_or_default())
}

/// # Safety
/// `status` is that of a call which has been given `image` to load, and has not returned to the program.
unsafe fn loaded_image(out: Out, image: u64, status: Status) -> Status {
    // SAFETY: this runs only once the driver has loaded the image, inside the call that gave it.
    with_result(out, status, |owner| sources::loaded(owner, || unsafe { CodeImage::at(image) }))
}

/// # Safety
/// `status` is that of a call which has been given `path` to open.
unsafe fn loaded_file(out: Out, path: *const c_char, status: Status) -> Status {
    // SAFETY: this runs only once the driver has opened a file of that name.
    with_result(out, status, |owner| sources::loaded(owner, || unsafe { images_in_file(path) }))
}

/// # Safety
/// `path` is a C string.
pub unsafe fn images_in_file(path: *const c_char) -> Vec<Arc<CodeImage>> {
    // SAFETY: this function requires it.
    CodeImage::in_file(unsafe { CStr::from_ptr(path) }.to_bytes())
}

/// # Safety
/// `start` is null, or `size` bytes there can be read for `'a`.
pub unsafe fn bytes_at<'a>(start: *const u8, size: usize) -> &'a [u8] {
    // SAFETY: this function requires it of any address but null.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, size) } }
}

cuda_hooks! { Symbol::address;
    "cuInit" [cuInit] (flags: u32) => |_, real| on_success(real(flags), settings::request);
    "cuCoredumpSetAttribute" [cuCoredumpSetAttribute] (which: u32, value: u64, size: u64) => |_, real| {
        settings::withdraw();
        real(which, value, size)
    };
    "cuCoredumpSetAttributeGlobal" [cuCoredumpSetAttributeGlobal] (which: u32, value: u64, size: u64) => |_, real| {
        settings::withdraw();
        real(which, value, size)
    };

    "cuModuleLoad" [cuModuleLoad] (out: Out, path: *const c_char) => |_, real| {
        let status = real(out, path);
        // SAFETY: that is the status of this call, which takes a path.
        unsafe { loaded_file(out, path, status) }
    };
    "cuModuleLoadData" [cuModuleLoadData] (out: Out, image: u64) => |_, real| {
        let status = real(out, image);
        // SAFETY: that is the status of this call, which takes an image.
        unsafe { loaded_image(out, image, status) }
    };
    "cuModuleLoadDataEx" [cuModuleLoadDataEx] (out: Out, image: u64, count: u32, options: u64, values: u64) => |_, real| {
        let status = real(out, image, count, options, values);
        // SAFETY: that is the status of this call, which takes an image.
        unsafe { loaded_image(out, image, status) }
    };
    "cuModuleLoadFatBinary" [cuModuleLoadFatBinary] (out: Out, image: u64) => |_, real| {
        let status = real(out, image);
        // SAFETY: that is the status of this call, which takes an image.
        unsafe { loaded_image(out, image, status) }
    };
    "cuLibraryLoadData" [cuLibraryLoadData] (out: Out, image: u64, options: u64, values: u64, count: u32, own_options: u64, own_values: u64, own_count: u32) => |_, real| {
        let status = real(out, image, options, values, count, own_options, own_values, own_count);
        // SAFETY: that is the status of this call, which takes an image.
        unsafe { loaded_image(out, image, status) }
    };
    "cuLibraryLoadFromFile" [cuLibraryLoadFromFile] (out: Out, path: *const c_char, options: u64, values: u64, count: u32, own_options: u64, own_values: u64, own_count: u32) => |_, real| {
        let status = real(out, path, options, values, count, own_options, own_values, own_count);
        // SAFETY: that is the status of this call, which takes a path.
        unsafe { loaded_file(out, path, status) }
    };
    "cuLibraryGetModule" [cuLibraryGetModule] (out: Out, library: Handle) =>
        |_, real| with_result(out, real(out, library), |module| sources::module_of_library(module, library));
    "cuKernelGetFunction" [cuKernelGetFunction] (out: Out, kernel: Handle) =>
        |_, real| with_result(out, real(out, kernel), |function| sources::function_of_kernel(function, kernel));

    "cuLinkAddData" [cuLinkAddData_v2] (linker: Handle, kind: u32, start: *const u8, size: usize, name: u64, count: u32, options: u64, values: u64) =>
        |_, real| on_success(real(linker, kind, start, size, name, count, options, values), || {
            // SAFETY: the linker has just read these bytes.
            sources::add_to_link(linker, || CodeImage::copy(unsafe { bytes_at(start, size) }));
        });
    "cuLinkAddFile" [cuLinkAddFile_v2] (linker: Handle, kind: u32, path: *const c_char, count: u32, options: u64, values: u64) =>
        |_, real| on_success(real(linker, kind, path, count, options, values), || {
            // SAFETY: the linker has just opened a file of that name.
            sources::add_to_link(linker, || unsafe { images_in_file(path) });
        });
    "cuLinkComplete" [cuLinkComplete] (linker: Handle, out: Out, size: Out) => |_, real| {
        let own_size = std::cell::Cell::new(0);
        let size = size.unwrap_or(&own_size);
        with_result(out, real(linker, out, Some(size)), |cubin| {
            // SAFETY: the linker has put out the address and the size of a cubin that it keeps.
            sources::linked(linker, unsafe { bytes_at(cubin as *const u8, size.get() as usize) });
        })
    };
    "cuLinkDestroy" [cuLinkDestroy] (linker: Handle) => |_, real| {
        sources::end_link(linker);
        real(linker)
    };

    "cuGraphInstantiate" [cuGraphInstantiate cuGraphInstantiate_v2] (out: Out, graph: Handle, node: u64, log: u64, size: u64) =>
        |_, real| with_result(out, real(out, graph, node, log, size), |runnable| graphs::instantiated(runnable, graph, 0));
    "cuGraphInstantiate" [cuGraphInstantiateWithFlags] (out: Out, graph: Handle, flags: u64) =>
        |_, real| with_result(out, real(out, graph, flags), |runnable| graphs::instantiated(runnable, graph, flags));
    "cuGraphInstantiate" [cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz] (out: Out, graph: Handle, flags_first: Out) =>
        |_, real| with_result(out, real(out, graph, flags_first), |runnable| {
            graphs::instantiated(runnable, graph, flags_first.map_or(0, |flags| flags.get()));
        });
    "cuGraphExecUpdate" [cuGraphExecUpdate] (runnable: Handle, graph: Handle, node: u64, result: u64) =>
        |_, real| on_success(real(runnable, graph, node, result), || graphs::updated(runnable, graph));
    "cuGraphExecUpdate" [cuGraphExecUpdate_v2] (runnable: Handle, graph: Handle, result: u64) =>
        |_, real| on_success(real(runnable, graph, result), || graphs::updated(runnable, graph));
    "cuGraphExecKernelNodeSetParams" [cuGraphExecKernelNodeSetParams_v2] (runnable: Handle, node: Handle, parameters: Option<&KernelNode>) =>
        |_, real| on_success(real(runnable, node, parameters), || {
            parameters.inspect(|parameters| graphs::node_set(runnable, node, parameters));
        });
    "cuGraphExecDestroy" [cuGraphExecDestroy] (runnable: Handle) => |_, real| {
        graphs::forget(runnable);
        real(runnable)
    };

    "cuStreamBeginCapture" [cuStreamBeginCapture cuStreamBeginCapture_ptsz] (stream: Handle) => |_, real| gate::begin_capture(|| real(stream));
    "cuStreamBeginCapture" [cuStreamBeginCapture_v2 cuStreamBeginCapture_v2_ptsz] (stream: Handle, mode: u32) =>
        |_, real| gate::begin_capture(|| real(stream, mode));
    "cuStreamBeginCaptureToGraph" [cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz]
        (stream: Handle, graph: Handle, nodes: u64, edges: u64, count: u64, mode: u32) =>
        |_, real| gate::begin_capture(|| real(stream, graph, nodes, edges, count, mode));
    "cuStreamEndCapture" [cuStreamEndCapture cuStreamEndCapture_ptsz] (stream: Handle, out: u64) =>
        |hook, real| gate::end_capture(hook.resolve(stream), || real(stream, out));
}
