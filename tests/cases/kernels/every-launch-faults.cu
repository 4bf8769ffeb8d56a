// Work goes on after a dump, and faults again. The first fault is the finding, and the program lives to print it.
// expect: kind=device-fault kernel=gather
// flags: -lineinfo
// options: --check-launches none
// prints: cudaErrorIllegalAddress
#include <cstdio>
__global__ void gather(float *values, long far) {
  values[threadIdx.x] = values[far + blockIdx.x]; // in kernel
}
__global__ void scatter(float *values, long far) { values[far + threadIdx.x] = 1; }
int main() {
  float *values;
  cudaMalloc(&values, 1024);
  gather<<<1, 256>>>(values, 0);
  gather<<<4, 256>>>(values, 1L << 36); // here
  for (int step = 0; step < 20; step++) scatter<<<4, 256>>>(values, 1L << 36);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
