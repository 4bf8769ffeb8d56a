"""Runs a kernel that Numba compiles, with shared and local arrays and an atomic sum."""

import hashlib

import numpy

# numba-cuda still wants this name, which NumPy 2.5 has dropped.
numpy.row_stack = numpy.vstack

from numba import cuda, float32  # noqa: E402


# Link-time optimisation leaves no PTX, and Numba heeds `lto` only beside a signature.
@cuda.jit("void(float32[:, ::1], float32[:, ::1], int32[::1])", lto=False)
def blur(image, blurred, bright):
    staged, window = cuda.shared.array(64, float32), cuda.local.array(3, float32)
    row, column = cuda.blockIdx.x, cuda.threadIdx.x
    staged[column] = image[row, column] if column < image.shape[1] else 0
    cuda.syncthreads()
    if column < image.shape[1]:
        for step in range(3):
            window[(step + row) % 3] = staged[(column + step) % 64]
        blurred[row, column] = window[0] * 0.3 + window[1] * 0.5 + window[column % 3]
        cuda.atomic.add(bright, 0, blurred[row, column] > 9)


pixels = cuda.to_device((numpy.arange(33 * 50, dtype="float32") % 13).reshape(33, 50))
result, count = cuda.device_array_like(pixels), cuda.to_device(numpy.zeros(1, "int32"))
blur[33, 64](pixels, result, count)
print(hashlib.sha256(result.copy_to_host().tobytes()).hexdigest()[:16], count.copy_to_host())
