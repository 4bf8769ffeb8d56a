//! The driver's allocations, frees, mappings and queries.

use cutrace_format::event::CudaAction;

use super::elements;
use crate::cuda::memory::block::Backing;
use crate::cuda::memory::free::{FreeCall, free};
use crate::cuda::memory::{allocate, mappings, query};
use crate::cuda::site::Site;
use crate::cuda::symbol::Symbol;
use crate::cuda::types::*;

fn logged(site: Site, action: CudaAction, status: Status) -> Status {
    site.log(0, status, action);
    status
}

cuda_hooks! { Symbol::address;
    "cuMemAlloc" [cuMemAlloc_v2] (out: Out, size: u64) =>
        |hook, real| allocate::linear(hook.site(0), Backing::Plain, out, size, |size| real(out, size));
    "cuMemAllocPitch" [cuMemAllocPitch_v2] (out: Out, pitch: Out, width: u64, rows: u64, element: u32) =>
        |hook, real| allocate::pitched(hook.site(0), (out, pitch), width, rows, |rows| real(out, pitch, width, rows, element));
    "cuMemAllocManaged" [cuMemAllocManaged] (out: Out, size: u64, flags: u32) =>
        |hook, real| allocate::linear(hook.site(0), Backing::Managed, out, size, |size| real(out, size, flags));
    "cuMemAllocHost" [cuMemAllocHost_v2] (out: Out, size: u64) =>
        |hook, real| allocate::linear(hook.site(0), Backing::Pinned, out, size, |size| real(out, size));
    "cuMemHostAlloc" [cuMemHostAlloc] (out: Out, size: u64, flags: u32) =>
        |hook, real| allocate::linear(hook.site(0), Backing::Pinned, out, size, |size| real(out, size, flags));
    "cuMemAllocAsync" [cuMemAllocAsync cuMemAllocAsync_ptsz] (out: Out, size: u64, stream: Handle) =>
        |hook, real| allocate::linear(hook.site(stream), Backing::Pool, out, size, |size| real(out, size, stream));
    "cuMemAllocFromPoolAsync" [cuMemAllocFromPoolAsync cuMemAllocFromPoolAsync_ptsz] (out: Out, size: u64, pool: Handle, stream: Handle) =>
        |hook, real| {
            allocate::note_choice_of_pool();
            allocate::linear(hook.site(stream), Backing::Pool, out, size, |size| real(out, size, pool, stream))
        };
    "cuMemPoolCreate" [cuMemPoolCreate] (out: Out, properties: Option<&PoolProperties>) => |_, real| {
        allocate::note_pool(properties);
        real(out, properties)
    };

    "cuMemFree" [cuMemFree_v2] (address: u64) => |hook, real| free(hook.site(0), FreeCall::Device, address, |base| real(base));
    "cuMemFreeHost" [cuMemFreeHost] (address: u64) => |hook, real| free(hook.site(0), FreeCall::Host, address, |base| real(base));
    "cuMemFreeAsync" [cuMemFreeAsync cuMemFreeAsync_ptsz] (address: u64, stream: Handle) =>
        |hook, real| free(hook.site(stream), FreeCall::OnStream, address, |base| real(base, stream));

    "cuMemHostRegister" [cuMemHostRegister_v2] (address: u64, size: u64, flags: u32) =>
        |hook, real| logged(hook.site(0), CudaAction::Register { address, size }, real(address, size, flags));
    "cuMemHostUnregister" [cuMemHostUnregister] (address: u64) =>
        |hook, real| logged(hook.site(0), CudaAction::Unregister { address }, real(address));
    "cuMemMap" [cuMemMap] (address: u64, size: u64, offset: u64, memory: Handle, flags: u64) =>
        |hook, real| mappings::mapped(hook.site(0), address, size, real(address, size, offset, memory, flags));
    "cuMemUnmap" [cuMemUnmap] (address: u64, size: u64) => |hook, real| mappings::unmapped(hook.site(0), address, size, real(address, size));
    "cuIpcGetMemHandle" [cuIpcGetMemHandle] (out: u64, address: u64) => |_, real| query::export(address, || real(out, address));
    "cuMemPoolExportPointer" [cuMemPoolExportPointer] (out: u64, address: u64) => |_, real| query::export(address, || real(out, address));
    "cuIpcOpenMemHandle" [cuIpcOpenMemHandle_v2] (out: Out, handle: IpcHandle, flags: u32) =>
        |hook, real| mappings::opened(hook.site(0), out, real(out, handle, flags));
    "cuIpcCloseMemHandle" [cuIpcCloseMemHandle] (address: u64) => |hook, real| mappings::closed(hook.site(0), address, real(address));

    "cuMemGetAddressRange" [cuMemGetAddressRange_v2] (start: Out, size: Out, address: u64) =>
        |_, real| query::address_range(start, size, address, |address| real(start, size, address));
    "cuPointerGetAttribute" [cuPointerGetAttribute] (place: *mut u64, attribute: u32, address: u64) =>
        |_, real| query::attributes([(attribute, place)].into_iter(), address, |address| real(place, attribute, address));
    "cuPointerGetAttributes" [cuPointerGetAttributes] (count: u32, attributes: *const u32, places: *const *mut u64, address: u64) =>
        |_, real| {
            let answers = elements(attributes, count.into()).zip(elements(places, count.into()));
            query::attributes(answers, address, |address| real(count, attributes, places, address))
        };
    "cuStreamAttachMemAsync" [cuStreamAttachMemAsync cuStreamAttachMemAsync_ptsz] (stream: Handle, address: u64, length: u64, flags: u32) =>
        |_, real| query::on_whole_block(address, length, |address, length| real(stream, address, length, flags));
    "cuMemGetInfo" [cuMemGetInfo_v2] (free: Out, total: Out) => |_, real| query::free_memory(free, || real(free, total));
    "cuMemPoolTrimTo" [cuMemPoolTrimTo] (pool: Handle, kept: u64) => |_, real| query::on_pools(|| real(pool, kept));
    "cuMemPoolGetAttribute" [cuMemPoolGetAttribute] (pool: Handle, attribute: u32, out: u64) =>
        |_, real| query::on_pools(|| real(pool, attribute, out));
    "cuMemPoolDestroy" [cuMemPoolDestroy] (pool: Handle) => |_, real| query::on_pools(|| real(pool));
}
