//! A shared libcudart's calls. They lend their names to the driver calls that they make, and a copy to
//! or from a symbol is checked here, because the runtime refuses it without asking the driver.

use cutrace_format::finding::Access::{Read, Write};

use crate::cuda::runtime::{self, SymbolCopy};
use crate::cuda::types::*;

cuda_hooks! { runtime::of_caller;
    "cudaMalloc" [cudaMalloc] (out: u64, size: u64) => |hook, real| hook.name.lend(|| real(out, size));
    "cudaMallocPitch" [cudaMallocPitch] (out: u64, pitch: u64, width: u64, rows: u64) => |hook, real| hook.name.lend(|| real(out, pitch, width, rows));
    "cudaMallocManaged" [cudaMallocManaged] (out: u64, size: u64, flags: u32) => |hook, real| hook.name.lend(|| real(out, size, flags));
    "cudaMallocHost" [cudaMallocHost] (out: u64, size: u64) => |hook, real| hook.name.lend(|| real(out, size));
    "cudaHostAlloc" [cudaHostAlloc] (out: u64, size: u64, flags: u32) => |hook, real| hook.name.lend(|| real(out, size, flags));
    "cudaMallocAsync" [cudaMallocAsync cudaMallocAsync_ptsz] (out: u64, size: u64, stream: Handle) => |hook, real| hook.name.lend(|| real(out, size, stream));
    "cudaFree" [cudaFree] (address: u64) => |hook, real| hook.name.lend(|| real(address));
    "cudaFreeHost" [cudaFreeHost] (address: u64) => |hook, real| hook.name.lend(|| real(address));
    "cudaFreeAsync" [cudaFreeAsync cudaFreeAsync_ptsz] (address: u64, stream: Handle) => |hook, real| hook.name.lend(|| real(address, stream));

    "cudaMemcpy" [cudaMemcpy cudaMemcpy_ptds] (to: u64, from: u64, size: u64, kind: u32) => |hook, real| hook.name.lend(|| real(to, from, size, kind));
    "cudaMemcpyAsync" [cudaMemcpyAsync cudaMemcpyAsync_ptsz] (to: u64, from: u64, size: u64, kind: u32, stream: Handle) =>
        |hook, real| hook.name.lend(|| real(to, from, size, kind, stream));
    "cudaMemcpy2D" [cudaMemcpy2D cudaMemcpy2D_ptds] (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32) =>
        |hook, real| hook.name.lend(|| real(to, to_pitch, from, from_pitch, width, rows, kind));
    "cudaMemset" [cudaMemset cudaMemset_ptds] (to: u64, value: i32, size: u64) => |hook, real| hook.name.lend(|| real(to, value, size));
    "cudaMemsetAsync" [cudaMemsetAsync cudaMemsetAsync_ptsz] (to: u64, value: i32, size: u64, stream: Handle) =>
        |hook, real| hook.name.lend(|| real(to, value, size, stream));

    "cudaMemcpyToSymbol" [cudaMemcpyToSymbol cudaMemcpyToSymbol_ptds] (symbol: u64, from: u64, size: u64, offset: u64, kind: u32) =>
        |hook, real| SymbolCopy { symbol, offset, size, access: Write }.run(hook, 0, |size| real(symbol, from, size, offset, kind));
    "cudaMemcpyFromSymbol" [cudaMemcpyFromSymbol cudaMemcpyFromSymbol_ptds] (to: u64, symbol: u64, size: u64, offset: u64, kind: u32) =>
        |hook, real| SymbolCopy { symbol, offset, size, access: Read }.run(hook, 0, |size| real(to, symbol, size, offset, kind));
    "cudaMemcpyToSymbolAsync" [cudaMemcpyToSymbolAsync cudaMemcpyToSymbolAsync_ptsz] (symbol: u64, from: u64, size: u64, offset: u64, kind: u32, stream: Handle) =>
        |hook, real| SymbolCopy { symbol, offset, size, access: Write }.run(hook, stream, |size| real(symbol, from, size, offset, kind, stream));
    "cudaMemcpyFromSymbolAsync" [cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbolAsync_ptsz] (to: u64, symbol: u64, size: u64, offset: u64, kind: u32, stream: Handle) =>
        |hook, real| SymbolCopy { symbol, offset, size, access: Read }.run(hook, stream, |size| real(to, symbol, size, offset, kind, stream));
}
