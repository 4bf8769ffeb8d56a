// The store would fault. It is skipped, and the context lives on.
// expect: kind=overflow access=write region=device object=256 kernel=scatter outcome=clamped
// flags: -lineinfo
// options: --on-error clamp
// prints: cudaSuccess 1
#include <cstdio>
__global__ void scatter(int *values, long far) {
  values[threadIdx.x == 5 ? far : threadIdx.x] = 1; // in kernel
}
int main() {
  int *values, last;
  cudaMalloc(&values, 256); // allocated
  scatter<<<1, 64>>>(values, 1L << 36); // here
  cudaError_t status = cudaMemcpy(&last, values + 63, sizeof last, cudaMemcpyDeviceToHost);
  printf("%s %d\n", cudaGetErrorName(status), last);
}
