//! The driver's copies and memsets.

use super::elements;
use crate::cuda::symbol::Symbol;
use crate::cuda::transfer::shape::Stated::{Device, Either, Host};
use crate::cuda::transfer::shape::{Description, Shape, Transfer, at};
use crate::cuda::transfer::{batch, copy_now, queue, set_now};
use crate::cuda::types::*;

/// Has `run` make a copy that is given as a structure.
fn described<D: Description>(
    copy: Option<&D>,
    real: impl Fn(Option<&D>) -> Status,
    run: impl FnOnce(Transfer, &dyn Fn(Shape) -> Status) -> Status,
) -> Status {
    let Some(copy) = copy else { return real(None) };
    run(copy.transfer(), &|shape| real(Some(&copy.with_shape(shape))))
}

/// The copies of a batch.
///
/// # Safety
/// Each of the three arrays is null or has `count` elements.
pub unsafe fn listed(
    to: *const u64,
    from: *const u64,
    sizes: *const u64,
    count: u64,
    attributes: &[CopyAttributes],
) -> Vec<Transfer> {
    // SAFETY: all three have the length that this function requires.
    let [to, from, sizes] = [to, from, sizes].map(|array| unsafe { elements(array, count) });
    let reads_in_order = attributes.iter().all(|attributes| attributes.order == SOURCE_IN_STREAM_ORDER);
    let transfer =
        |((to, from), size)| Transfer { reads_in_order, ..Transfer::linear(at(Either, to), at(Either, from), size) };
    to.into_iter().zip(from).zip(sizes).map(transfer).collect()
}

cuda_hooks! { Symbol::address;
    "cuMemcpy" [cuMemcpy cuMemcpy_ptds] (to: u64, from: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(at(Either, to), at(Either, from), size), |cut| real(to, from, cut.width));
    "cuMemcpyAsync" [cuMemcpyAsync cuMemcpyAsync_ptsz] (to: u64, from: u64, size: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::linear(at(Either, to), at(Either, from), size), |cut| real(to, from, cut.width, stream));
    "cuMemcpyHtoD" [cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds] (to: u64, from: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(at(Device, to), at(Host, from), size), |cut| real(to, from, cut.width));
    "cuMemcpyHtoDAsync" [cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz] (to: u64, from: u64, size: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::linear(at(Device, to), at(Host, from), size), |cut| real(to, from, cut.width, stream));
    "cuMemcpyDtoH" [cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds] (to: u64, from: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(at(Host, to), at(Device, from), size), |cut| real(to, from, cut.width));
    "cuMemcpyDtoHAsync" [cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz] (to: u64, from: u64, size: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::linear(at(Host, to), at(Device, from), size), |cut| real(to, from, cut.width, stream));
    "cuMemcpyDtoD" [cuMemcpyDtoD_v2 cuMemcpyDtoD_v2_ptds] (to: u64, from: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(at(Device, to), at(Device, from), size), |cut| real(to, from, cut.width));
    "cuMemcpyDtoDAsync" [cuMemcpyDtoDAsync_v2 cuMemcpyDtoDAsync_v2_ptsz] (to: u64, from: u64, size: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::linear(at(Device, to), at(Device, from), size), |cut| real(to, from, cut.width, stream));
    "cuMemcpyPeer" [cuMemcpyPeer cuMemcpyPeer_ptds] (to: u64, there: Handle, from: u64, here: Handle, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(at(Device, to), at(Device, from), size), |cut| real(to, there, from, here, cut.width));
    "cuMemcpyPeerAsync" [cuMemcpyPeerAsync cuMemcpyPeerAsync_ptsz] (to: u64, there: Handle, from: u64, here: Handle, size: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::linear(at(Device, to), at(Device, from), size), |cut| real(to, there, from, here, cut.width, stream));
    "cuMemcpyHtoA" [cuMemcpyHtoA_v2 cuMemcpyHtoA_v2_ptds] (array: Handle, offset: u64, from: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(None, at(Host, from), size), |cut| real(array, offset, from, cut.width));
    "cuMemcpyHtoAAsync" [cuMemcpyHtoAAsync_v2 cuMemcpyHtoAAsync_v2_ptsz] (array: Handle, offset: u64, from: u64, size: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::linear(None, at(Host, from), size), |cut| real(array, offset, from, cut.width, stream));
    "cuMemcpyAtoH" [cuMemcpyAtoH_v2 cuMemcpyAtoH_v2_ptds] (to: u64, array: Handle, offset: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(at(Host, to), None, size), |cut| real(to, array, offset, cut.width));
    "cuMemcpyAtoHAsync" [cuMemcpyAtoHAsync_v2 cuMemcpyAtoHAsync_v2_ptsz] (to: u64, array: Handle, offset: u64, size: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::linear(at(Host, to), None, size), |cut| real(to, array, offset, cut.width, stream));
    "cuMemcpyDtoA" [cuMemcpyDtoA_v2 cuMemcpyDtoA_v2_ptds] (array: Handle, offset: u64, from: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(None, at(Device, from), size), |cut| real(array, offset, from, cut.width));
    "cuMemcpyAtoD" [cuMemcpyAtoD_v2 cuMemcpyAtoD_v2_ptds] (to: u64, array: Handle, offset: u64, size: u64) =>
        |hook, real| copy_now(hook.site(0), Transfer::linear(at(Device, to), None, size), |cut| real(to, array, offset, cut.width));

    "cuMemcpy2D" [cuMemcpy2D_v2 cuMemcpy2D_v2_ptds] (copy: Option<&Copy2d>) =>
        |hook, real| described(copy, |copy| real(copy), |transfer, call| copy_now(hook.site(0), transfer, call));
    "cuMemcpy2DAsync" [cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz] (copy: Option<&Copy2d>, stream: Handle) =>
        |hook, real| described(copy, |copy| real(copy, stream), |transfer, call| queue(hook.site(stream), transfer, call));
    "cuMemcpy2DUnaligned" [cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds] (copy: Option<&Copy2d>) =>
        |hook, real| described(copy, |copy| real(copy), |transfer, call| copy_now(hook.site(0), transfer, call));
    "cuMemcpy3D" [cuMemcpy3D_v2 cuMemcpy3D_v2_ptds] (copy: Option<&Copy3d>) =>
        |hook, real| described(copy, |copy| real(copy), |transfer, call| copy_now(hook.site(0), transfer, call));
    "cuMemcpy3DAsync" [cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz] (copy: Option<&Copy3d>, stream: Handle) =>
        |hook, real| described(copy, |copy| real(copy, stream), |transfer, call| queue(hook.site(stream), transfer, call));
    "cuMemcpy3DPeer" [cuMemcpy3DPeer cuMemcpy3DPeer_ptds] (copy: Option<&Copy3d>) =>
        |hook, real| described(copy, |copy| real(copy), |transfer, call| copy_now(hook.site(0), transfer, call));
    "cuMemcpy3DPeerAsync" [cuMemcpy3DPeerAsync cuMemcpy3DPeerAsync_ptsz] (copy: Option<&Copy3d>, stream: Handle) =>
        |hook, real| described(copy, |copy| real(copy, stream), |transfer, call| queue(hook.site(stream), transfer, call));

    "cuMemcpyWithAttributesAsync" [cuMemcpyWithAttributesAsync cuMemcpyWithAttributesAsync_ptsz]
        (to: u64, from: u64, size: u64, attributes: Option<&CopyAttributes>, stream: Handle) =>
        |hook, real| {
            let reads_in_order = attributes.is_some_and(|attributes| attributes.order == SOURCE_IN_STREAM_ORDER);
            let transfer = Transfer { reads_in_order, ..Transfer::linear(at(Either, to), at(Either, from), size) };
            queue(hook.site(stream), transfer, |cut| real(to, from, cut.width, attributes, stream))
        };
    "cuMemcpy3DWithAttributesAsync" [cuMemcpy3DWithAttributesAsync cuMemcpy3DWithAttributesAsync_ptsz]
        (copy: Option<&BatchCopy3d>, flags: u64, stream: Handle) =>
        |hook, real| batch(hook.site(stream), Vec::from_iter(copy.copied().map(Transfer::of_batch)), || real(copy, flags, stream));
    "cuMemcpyBatchAsync" [cuMemcpyBatchAsync cuMemcpyBatchAsync_ptsz]
        (to: *const u64, from: *const u64, sizes: *const u64, count: u64, attributes: *const CopyAttributes, indices: u64, kinds: u64, failed: u64, stream: Handle) =>
        |hook, real| {
            // SAFETY: the call takes `count` of each of the first three, and `kinds` attributes.
            let transfers = unsafe { listed(to, from, sizes, count, &elements(attributes, kinds)) };
            batch(hook.site(stream), transfers, || real(to, from, sizes, count, attributes, indices, kinds, failed, stream))
        };
    "cuMemcpyBatchAsync" [cuMemcpyBatchAsync_v2 cuMemcpyBatchAsync_v2_ptsz]
        (to: *const u64, from: *const u64, sizes: *const u64, count: u64, attributes: *const CopyAttributes, indices: u64, kinds: u64, stream: Handle) =>
        |hook, real| {
            // SAFETY: the call takes `count` of each of the first three, and `kinds` attributes.
            let transfers = unsafe { listed(to, from, sizes, count, &elements(attributes, kinds)) };
            batch(hook.site(stream), transfers, || real(to, from, sizes, count, attributes, indices, kinds, stream))
        };
    "cuMemcpy3DBatchAsync" [cuMemcpy3DBatchAsync cuMemcpy3DBatchAsync_ptsz] (count: u64, list: *const BatchCopy3d, failed: u64, flags: u64, stream: Handle) =>
        |hook, real| {
            // SAFETY: the call takes a list of `count`.
            let transfers = unsafe { elements(list, count) }.into_iter().map(Transfer::of_batch).collect();
            batch(hook.site(stream), transfers, || real(count, list, failed, flags, stream))
        };
    "cuMemcpy3DBatchAsync" [cuMemcpy3DBatchAsync_v2 cuMemcpy3DBatchAsync_v2_ptsz] (count: u64, list: *const BatchCopy3d, flags: u64, stream: Handle) =>
        |hook, real| {
            // SAFETY: the call takes a list of `count`.
            let transfers = unsafe { elements(list, count) }.into_iter().map(Transfer::of_batch).collect();
            batch(hook.site(stream), transfers, || real(count, list, flags, stream))
        };
    "cuFabricCpyBatchAsync" [cuFabricCpyBatchAsync cuFabricCpyBatchAsync_ptsz] (count: u64, list: *const FabricCopy, flags: u64, stream: Handle) =>
        |hook, real| {
            // SAFETY: the call takes a list of `count`.
            let transfers = unsafe { elements(list, count) }.into_iter().map(Transfer::of_fabric).collect();
            batch(hook.site(stream), transfers, || real(count, list, flags, stream))
        };
    "cuMemBatchDecompressAsync" [cuMemBatchDecompressAsync cuMemBatchDecompressAsync_ptsz] (list: *const Decompression, count: u64, flags: u32, failed: u64, stream: Handle) =>
        |hook, real| {
            // SAFETY: the call takes a list of `count`.
            let transfers = unsafe { elements(list, count) }.into_iter().map(Transfer::of_decompression).collect();
            batch(hook.site(stream), transfers, || real(list, count, flags, failed, stream))
        };

    "cuStreamWriteValue32" [cuStreamWriteValue32 cuStreamWriteValue32_ptsz] (stream: Handle, to: u64, value: u32, flags: u32) =>
        |hook, real| batch(hook.site(stream), vec![Transfer::memset(to, 0, 4, 1, 1)], || real(stream, to, value, flags));
    "cuStreamWriteValue32" [cuStreamWriteValue32_v2 cuStreamWriteValue32_v2_ptsz] (stream: Handle, to: u64, value: u32, flags: u32) =>
        |hook, real| batch(hook.site(stream), vec![Transfer::memset(to, 0, 4, 1, 1)], || real(stream, to, value, flags));
    "cuStreamWriteValue64" [cuStreamWriteValue64 cuStreamWriteValue64_ptsz] (stream: Handle, to: u64, value: u64, flags: u32) =>
        |hook, real| batch(hook.site(stream), vec![Transfer::memset(to, 0, 8, 1, 1)], || real(stream, to, value, flags));
    "cuStreamWriteValue64" [cuStreamWriteValue64_v2 cuStreamWriteValue64_v2_ptsz] (stream: Handle, to: u64, value: u64, flags: u32) =>
        |hook, real| batch(hook.site(stream), vec![Transfer::memset(to, 0, 8, 1, 1)], || real(stream, to, value, flags));
    "cuMemsetD8" [cuMemsetD8_v2 cuMemsetD8_v2_ptds] (to: u64, value: u8, count: u64) =>
        |hook, real| set_now(hook.site(0), Transfer::memset(to, 0, 1, count, 1), |cut| real(to, value, cut.width));
    "cuMemsetD2D8" [cuMemsetD2D8_v2 cuMemsetD2D8_v2_ptds] (to: u64, pitch: u64, value: u8, count: u64, rows: u64) =>
        |hook, real| set_now(hook.site(0), Transfer::memset(to, pitch, 1, count, rows), |cut| real(to, pitch, value, cut.width, cut.rows));
    "cuMemsetD8Async" [cuMemsetD8Async cuMemsetD8Async_ptsz] (to: u64, value: u8, count: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::memset(to, 0, 1, count, 1), |cut| real(to, value, cut.width, stream));
    "cuMemsetD2D8Async" [cuMemsetD2D8Async cuMemsetD2D8Async_ptsz] (to: u64, pitch: u64, value: u8, count: u64, rows: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::memset(to, pitch, 1, count, rows), |cut| real(to, pitch, value, cut.width, cut.rows, stream));
    "cuMemsetD16" [cuMemsetD16_v2 cuMemsetD16_v2_ptds] (to: u64, value: u16, count: u64) =>
        |hook, real| set_now(hook.site(0), Transfer::memset(to, 0, 2, count, 1), |cut| real(to, value, cut.width / 2));
    "cuMemsetD2D16" [cuMemsetD2D16_v2 cuMemsetD2D16_v2_ptds] (to: u64, pitch: u64, value: u16, count: u64, rows: u64) =>
        |hook, real| set_now(hook.site(0), Transfer::memset(to, pitch, 2, count, rows), |cut| real(to, pitch, value, cut.width / 2, cut.rows));
    "cuMemsetD16Async" [cuMemsetD16Async cuMemsetD16Async_ptsz] (to: u64, value: u16, count: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::memset(to, 0, 2, count, 1), |cut| real(to, value, cut.width / 2, stream));
    "cuMemsetD2D16Async" [cuMemsetD2D16Async cuMemsetD2D16Async_ptsz] (to: u64, pitch: u64, value: u16, count: u64, rows: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::memset(to, pitch, 2, count, rows), |cut| real(to, pitch, value, cut.width / 2, cut.rows, stream));
    "cuMemsetD32" [cuMemsetD32_v2 cuMemsetD32_v2_ptds] (to: u64, value: u32, count: u64) =>
        |hook, real| set_now(hook.site(0), Transfer::memset(to, 0, 4, count, 1), |cut| real(to, value, cut.width / 4));
    "cuMemsetD2D32" [cuMemsetD2D32_v2 cuMemsetD2D32_v2_ptds] (to: u64, pitch: u64, value: u32, count: u64, rows: u64) =>
        |hook, real| set_now(hook.site(0), Transfer::memset(to, pitch, 4, count, rows), |cut| real(to, pitch, value, cut.width / 4, cut.rows));
    "cuMemsetD32Async" [cuMemsetD32Async cuMemsetD32Async_ptsz] (to: u64, value: u32, count: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::memset(to, 0, 4, count, 1), |cut| real(to, value, cut.width / 4, stream));
    "cuMemsetD2D32Async" [cuMemsetD2D32Async cuMemsetD2D32Async_ptsz] (to: u64, pitch: u64, value: u32, count: u64, rows: u64, stream: Handle) =>
        |hook, real| queue(hook.site(stream), Transfer::memset(to, pitch, 4, count, rows), |cut| real(to, pitch, value, cut.width / 4, cut.rows, stream));
}
