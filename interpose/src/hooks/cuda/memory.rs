//! The driver's allocations, frees, mappings and queries.

use super::elements;
use crate::cuda::memory::block::Backing;
use crate::cuda::memory::free::{FreeCall, free};
use crate::cuda::memory::pinned::HostAllocator;
use crate::cuda::memory::query::{Answer, BlockFacts};
use crate::cuda::memory::{allocate, mappings, query};
use crate::cuda::pending::registered;
use crate::cuda::site::Hook;
use crate::cuda::symbol::Symbol;
use crate::cuda::types::*;

/// # Safety
/// As for [`HostAllocator::new`].
unsafe fn host_visible(hook: Hook, backing: Backing, out: Out, size: u64, real: &dyn Fn(u64) -> Status) -> Status {
    let site = hook.site(0);
    let Some(out) = out.filter(|_| size != 0) else { return real(size) };
    // SAFETY: `real` allocates into `out`, as this function requires.
    allocate::host_visible(site, unsafe { HostAllocator::new(backing, out, real) }, size)
}

/// # Safety
/// `value` is null, or where the driver has just put this attribute.
unsafe fn correct(facts: BlockFacts, attribute: u32, value: *mut u8) {
    match facts.answer(attribute).filter(|_| !value.is_null()) {
        // SAFETY: the attributes with such an answer are a word long.
        Some(Answer::Word(word)) => unsafe { value.cast::<u64>().write_unaligned(word) },
        // SAFETY: a boolean has at least one byte, and the driver has zeroed the rest.
        Some(Answer::Yes) => unsafe { value.write(1) },
        None => {}
    }
}

cuda_hooks! { Symbol::address;
    "cuMemAlloc" [cuMemAlloc_v2] (out: Out, size: u64) =>
        |hook, real| allocate::on_device(hook.site(0), Backing::Plain, out, size, |size| real(out, size));
    "cuMemAllocPitch" [cuMemAllocPitch_v2] (out: Out, pitch: Out, width: u64, rows: u64, element: u32) =>
        |hook, real| allocate::pitched(hook.site(0), (out, pitch), width, rows, |rows| real(out, pitch, width, rows, element));
    "cuMemAllocManaged" [cuMemAllocManaged] (out: Out, size: u64, flags: u32) =>
        |hook, real| {
            // SAFETY: on success this call puts in `out` that many new bytes, which the CPU can write.
            unsafe { host_visible(hook, Backing::Managed, out, size, &|size| real(out, size, flags)) }
        };
    "cuMemAllocHost" [cuMemAllocHost_v2] (out: Out, size: u64) =>
        |hook, real| {
            // SAFETY: on success this call puts in `out` that many new bytes, which the CPU can write.
            unsafe { host_visible(hook, Backing::Pinned, out, size, &|size| real(out, size)) }
        };
    "cuMemHostAlloc" [cuMemHostAlloc] (out: Out, size: u64, flags: u32) =>
        |hook, real| {
            // SAFETY: on success this call puts in `out` that many new bytes, which the CPU can write.
            unsafe { host_visible(hook, Backing::Pinned, out, size, &|size| real(out, size, flags)) }
        };
    "cuMemAllocAsync" [cuMemAllocAsync cuMemAllocAsync_ptsz] (out: Out, size: u64, stream: Handle) =>
        |hook, real| allocate::on_device(hook.site(stream), Backing::Pool, out, size, |size| real(out, size, stream));
    "cuMemAllocFromPoolAsync" [cuMemAllocFromPoolAsync cuMemAllocFromPoolAsync_ptsz] (out: Out, size: u64, pool: Handle, stream: Handle) =>
        |hook, real| {
            allocate::note_choice_of_pool();
            allocate::on_device(hook.site(stream), Backing::Pool, out, size, |size| real(out, size, pool, stream))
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
        |hook, real| registered::register(hook.site(0), address, size, real(address, size, flags));
    "cuMemHostUnregister" [cuMemHostUnregister] (address: u64) =>
        |hook, real| registered::unregister(hook.site(0), address, real(address));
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
    "cuPointerGetAttribute" [cuPointerGetAttribute] (value: *mut u8, attribute: u32, address: u64) => |_, real| {
        // SAFETY: this runs once the driver has put the attribute there.
        let amend = |facts| unsafe { correct(facts, attribute, value) };
        query::describe(address, |address| real(value, attribute, address), amend)
    };
    "cuPointerGetAttributes" [cuPointerGetAttributes] (count: u32, attributes: *const u32, values: *const *mut u8, address: u64) =>
        |_, real| {
            // SAFETY: this runs once the driver has read both arrays, and put each attribute in its place.
            let amend = |facts| unsafe {
                for (attribute, value) in elements(attributes, count.into()).into_iter().zip(elements(values, count.into())) {
                    correct(facts, attribute, value);
                }
            };
            query::describe(address, |address| real(count, attributes, values, address), amend)
        };
    "cuPointerSetAttribute" [cuPointerSetAttribute] (value: Option<&u8>, attribute: u32, address: u64) =>
        |_, real| query::set_attribute(attribute, value.is_some_and(|value| *value != 0), address, real(value, attribute, address));
    "cuMemRetainAllocationHandle" [cuMemRetainAllocationHandle] (out: u64, address: u64) =>
        |_, real| query::on_mapping(address, |address| real(out, address));
    "cuStreamAttachMemAsync" [cuStreamAttachMemAsync cuStreamAttachMemAsync_ptsz] (stream: Handle, address: u64, length: u64, flags: u32) =>
        |_, real| query::on_whole_block(address, length, |address, length| real(stream, address, length, flags));
    "cuMemGetInfo" [cuMemGetInfo_v2] (free: Out, total: Out) => |_, real| query::free_memory(free, || real(free, total));
    "cuMemPoolTrimTo" [cuMemPoolTrimTo] (pool: Handle, kept: u64) => |_, real| query::on_pools(|| real(pool, kept));
    "cuMemPoolGetAttribute" [cuMemPoolGetAttribute] (pool: Handle, attribute: u32, out: u64) =>
        |_, real| query::on_pools(|| real(pool, attribute, out));
    "cuMemPoolDestroy" [cuMemPoolDestroy] (pool: Handle) => |_, real| query::on_pools(|| real(pool));
}
