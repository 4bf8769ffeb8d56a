//! The calls with which a program waits for its streams, or has them wait.

use crate::cuda::symbol::Symbol;
use crate::cuda::sync;
use crate::cuda::types::*;

cuda_hooks! { Symbol::address;
    "cuCtxSynchronize" [cuCtxSynchronize] () => |_, real| sync::wait_for_context(0, || real());
    "cuCtxSynchronize" [cuCtxSynchronize_v2] (context: Handle) => |_, real| sync::wait_for_context(context, || real(context));
    "cuStreamSynchronize" [cuStreamSynchronize cuStreamSynchronize_ptsz] (stream: Handle) =>
        |hook, real| sync::synchronize(hook.resolve(stream), || real(stream));
    "cuStreamQuery" [cuStreamQuery cuStreamQuery_ptsz] (stream: Handle) =>
        |hook, real| sync::confirm_idle(hook.resolve(stream), || real(stream));
    "cuStreamDestroy" [cuStreamDestroy_v2] (stream: Handle) => |hook, real| sync::destroy_stream(hook.resolve(stream), || real(stream));
    "cuEventRecord" [cuEventRecord cuEventRecord_ptsz] (event: Handle, stream: Handle) =>
        |hook, real| sync::after_checks(hook.resolve(stream), || real(event, stream));
    "cuEventRecordWithFlags" [cuEventRecordWithFlags cuEventRecordWithFlags_ptsz] (event: Handle, stream: Handle, flags: u32) =>
        |hook, real| sync::after_checks(hook.resolve(stream), || real(event, stream, flags));
    "cuEventSynchronize" [cuEventSynchronize] (event: Handle) => |_, real| sync::wait_for_event(|| real(event));
    "cuEventQuery" [cuEventQuery] (event: Handle) => |_, real| sync::wait_for_event(|| real(event));

    "cuStreamWaitEvent" [cuStreamWaitEvent cuStreamWaitEvent_ptsz] (stream: Handle, event: Handle, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, event, flags));
    "cuStreamWaitValue32" [cuStreamWaitValue32 cuStreamWaitValue32_ptsz] (stream: Handle, address: u64, value: u32, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, address, value, flags));
    "cuStreamWaitValue32" [cuStreamWaitValue32_v2 cuStreamWaitValue32_v2_ptsz] (stream: Handle, address: u64, value: u32, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, address, value, flags));
    "cuStreamWaitValue64" [cuStreamWaitValue64 cuStreamWaitValue64_ptsz] (stream: Handle, address: u64, value: u64, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, address, value, flags));
    "cuStreamWaitValue64" [cuStreamWaitValue64_v2 cuStreamWaitValue64_v2_ptsz] (stream: Handle, address: u64, value: u64, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, address, value, flags));
    "cuStreamBatchMemOp" [cuStreamBatchMemOp cuStreamBatchMemOp_ptsz] (stream: Handle, count: u32, list: u64, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, count, list, flags));
    "cuStreamBatchMemOp" [cuStreamBatchMemOp_v2 cuStreamBatchMemOp_v2_ptsz] (stream: Handle, count: u32, list: u64, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, count, list, flags));
    "cuLaunchHostFunc" [cuLaunchHostFunc cuLaunchHostFunc_ptsz] (stream: Handle, function: u64, data: u64) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, function, data));
    "cuLaunchHostFunc" [cuLaunchHostFunc_v2 cuLaunchHostFunc_v2_ptsz] (stream: Handle, function: u64, data: u64, mode: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, function, data, mode));
    "cuStreamAddCallback" [cuStreamAddCallback cuStreamAddCallback_ptsz] (stream: Handle, function: u64, data: u64, flags: u32) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(stream, function, data, flags));
    "cuWaitExternalSemaphoresAsync" [cuWaitExternalSemaphoresAsync cuWaitExternalSemaphoresAsync_ptsz] (semaphores: u64, values: u64, count: u32, stream: Handle) =>
        |hook, real| sync::gate(hook.resolve(stream), || real(semaphores, values, count, stream));
    "cuCtxWaitEvent" [cuCtxWaitEvent] (context: Handle, event: Handle) => |_, real| sync::gate_context(|| real(context, event));
    "cuGreenCtxWaitEvent" [cuGreenCtxWaitEvent] (context: Handle, event: Handle) => |_, real| sync::gate_context(|| real(context, event));
}
