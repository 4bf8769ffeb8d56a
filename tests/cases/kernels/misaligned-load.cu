// A load is in bounds and faults all the same. The line is the original's, although its twin ran.
// expect: kind=device-fault kernel=widen
// flags: -lineinfo
// prints: cudaErrorMisalignedAddress
#include <cstdio>
__global__ void widen(const char *bytes, int at, int *out) {
  *out = *(const int *)(bytes + at); // in kernel
}
int main() {
  int *block, result;
  cudaMalloc(&block, 256);
  widen<<<1, 1>>>((char *)block, 9, block); // here
  puts(cudaGetErrorName(cudaMemcpy(&result, block, sizeof result, cudaMemcpyDeviceToHost)));
}
