"""Uses CuPy's kernels and libraries with each of its allocators."""

import cupy

pools = [cupy.cuda.MemoryPool().malloc, None, cupy.cuda.malloc_managed, cupy.cuda.MemoryAsyncPool().malloc]
for allocator in pools:
    cupy.cuda.set_allocator(allocator)
    values = cupy.arange(333 * 333, dtype="float64").reshape(333, 333) % 17 + 400 * cupy.eye(333)
    solved = cupy.linalg.solve(values, values @ values)
    print(f"{cupy.sort(abs(cupy.fft.fft(solved)), axis=None)[-1].get():.2f}")
