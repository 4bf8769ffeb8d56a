"""Runs kernels that CuPy compiles with NVRTC, with a block for each array."""

import hashlib

import cupy

cupy.cuda.set_allocator(None)
values = cupy.arange(333 * 77, dtype="float32").reshape(333, 77) % 17
wave = cupy.ElementwiseKernel("float32 x", "float32 y", "y = sinf(x) * x + 1", "wave")
reverse = cupy.RawKernel(
    """extern "C" __global__ void reverse(float *rows) {
      extern __shared__ float row[];
      row[threadIdx.x] = rows[blockIdx.x * blockDim.x + threadIdx.x];
      __syncthreads();
      rows[blockIdx.x * blockDim.x + threadIdx.x] = row[blockDim.x - 1 - threadIdx.x];
    }""",
    "reverse",
)
reverse((333,), (77,), (values,), shared_mem=77 * 4)
for result in wave(values.T), values.max(axis=0), values[values > 3], values[::2, cupy.array([5, 76, 0])]:
    print(hashlib.sha256(result.get().tobytes()).hexdigest()[:16])
