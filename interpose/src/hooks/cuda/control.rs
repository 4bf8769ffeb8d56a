//! The driver's entry points, launches and lifetimes, and CUPTI's switches.

use std::ffi::c_char;

use super::substitute_address;
use crate::cuda::arguments::{Arguments, PointerList};
use crate::cuda::launch::{self, Launch};
use crate::cuda::symbol::Symbol;
use crate::cuda::types::*;
use crate::cuda::{lifetime, profiler, state, twins};

fn unloaded(owner: Handle, status: Status) -> Status {
    state::change(|state| state.kernels.forget_handles());
    if status == SUCCESS {
        twins::unloaded(owner);
    }
    status
}

/// A launch whose arguments and threads were set by earlier calls.
fn old_style(function: Handle, width: u32, height: u32) -> Option<Launch<'static>> {
    Some(Launch {
        grid: [width, height, 1],
        block: [0; 3],
        shared_bytes: 0,
        arguments: Arguments::unknown(function),
        relaunch: None,
    })
}

cuda_hooks! { Symbol::address;
    "cuGetProcAddress" [cuGetProcAddress] (name: *const c_char, out: Out, version: i32, flags: u64) => |_, real| {
        let status = real(name, out, version, flags);
        // SAFETY: the driver has just read the name as a C string.
        unsafe { substitute_address(name, out, status) }
    };
    "cuGetProcAddress" [cuGetProcAddress_v2] (name: *const c_char, out: Out, version: i32, flags: u64, found: u64) => |_, real| {
        let status = real(name, out, version, flags, found);
        // SAFETY: the driver has just read the name as a C string.
        unsafe { substitute_address(name, out, status) }
    };

    "cuLaunchKernel" [cuLaunchKernel cuLaunchKernel_ptsz]
        (function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: Handle, each: PointerList, packed: PointerList) =>
        |hook, real| {
            // SAFETY: these are this call's own lists, which the driver is about to read.
            let arguments = unsafe { Arguments::new(function, each, packed) };
            let relaunch = |twin, each| real(twin, gx, gy, gz, bx, by, bz, shared, stream, each, std::ptr::null());
            let launch = Launch { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared, arguments, relaunch: Some(&relaunch) };
            launch::run(hook.site(stream), Some(launch), || real(function, gx, gy, gz, bx, by, bz, shared, stream, each, packed))
        };
    "cuLaunchCooperativeKernel" [cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz]
        (function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, stream: Handle, each: PointerList) =>
        |hook, real| {
            // SAFETY: this call's list is the same as `cuLaunchKernel`'s, and the driver is about to read it.
            let arguments = unsafe { Arguments::new(function, each, std::ptr::null()) };
            let relaunch = |function, each| real(function, gx, gy, gz, bx, by, bz, shared, stream, each);
            let launch = Launch { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared, arguments, relaunch: Some(&relaunch) };
            launch::run(hook.site(stream), Some(launch), || relaunch(function, each))
        };
    "cuLaunchKernelEx" [cuLaunchKernelEx cuLaunchKernelEx_ptsz] (config: Option<&LaunchConfig>, function: Handle, each: PointerList, packed: PointerList) =>
        |hook, real| {
            let call = || real(config, function, each, packed);
            let Some(LaunchConfig { grid, block, shared_bytes, stream }) = config.copied() else { return call() };
            // SAFETY: this call's lists are the same as `cuLaunchKernel`'s, and the driver is about to read them.
            let arguments = unsafe { Arguments::new(function, each, packed) };
            let relaunch = |twin, each| real(config, twin, each, std::ptr::null());
            launch::run(hook.site(stream), Some(Launch { grid, block, shared_bytes, arguments, relaunch: Some(&relaunch) }), call)
        };
    "cuLaunch" [cuLaunch] (function: Handle) => |hook, real| launch::run(hook.site(0), old_style(function, 1, 1), || real(function));
    "cuLaunchGrid" [cuLaunchGrid] (function: Handle, width: u32, height: u32) =>
        |hook, real| launch::run(hook.site(0), old_style(function, width, height), || real(function, width, height));
    "cuLaunchGridAsync" [cuLaunchGridAsync] (function: Handle, width: u32, height: u32, stream: Handle) =>
        |hook, real| launch::run(hook.site(stream), old_style(function, width, height), || real(function, width, height, stream));
    "cuGraphLaunch" [cuGraphLaunch cuGraphLaunch_ptsz] (graph: Handle, stream: Handle) =>
        |hook, real| {
            let site = hook.site(stream);
            launch::run(site, None, || twins::graphs::launch(site, graph, || real(graph, stream)))
        };
    "cuModuleUnload" [cuModuleUnload] (module: Handle) => |_, real| unloaded(module, real(module));
    "cuLibraryUnload" [cuLibraryUnload] (library: Handle) => |_, real| unloaded(library, real(library));

    "cuCtxDestroy" [cuCtxDestroy] (context: Handle) => |hook, real| lifetime::destroy(hook, context, || real(context));
    "cuCtxDestroy" [cuCtxDestroy_v2] (context: Handle) => |hook, real| lifetime::destroy(hook, context, || real(context));
    "cuCtxAttach" [cuCtxAttach] (out: Out, flags: u32) => |_, real| lifetime::attached(out, real(out, flags));
    "cuCtxDetach" [cuCtxDetach] (context: Handle) => |hook, real| lifetime::detach(hook, context, || real(context));
    "cuGreenCtxDestroy" [cuGreenCtxDestroy] (green: Handle) => |hook, real| lifetime::destroy_green(hook, || real(green));
    "cuDevicePrimaryCtxReset" [cuDevicePrimaryCtxReset] (device: i32) => |hook, real| lifetime::reset_primary(hook, device, || real(device));
    "cuDevicePrimaryCtxReset" [cuDevicePrimaryCtxReset_v2] (device: i32) => |hook, real| lifetime::reset_primary(hook, device, || real(device));
    "cuDevicePrimaryCtxRelease" [cuDevicePrimaryCtxRelease] (device: i32) => |hook, real| lifetime::release_primary(hook, device, || real(device));
    "cuDevicePrimaryCtxRelease" [cuDevicePrimaryCtxRelease_v2] (device: i32) => |hook, real| lifetime::release_primary(hook, device, || real(device));

    "cuptiActivityEnable" [cuptiActivityEnable] (kind: u32) => |_, real| profiler::switch_activity(kind, true, real(kind));
    "cuptiActivityDisable" [cuptiActivityDisable] (kind: u32) => |_, real| profiler::switch_activity(kind, false, real(kind));
}
