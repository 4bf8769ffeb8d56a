// The program gets an assertion's own error, in the call that waits and in those after it.
// expect: kind=device-fault kernel=lookup cuda_error=CUDA_ERROR_ASSERT
// flags: -lineinfo
// prints: cudaErrorAssert cudaErrorAssert cudaErrorAssert cudaErrorAssert
#include <cassert>
#include <cstdio>
__global__ void lookup(int *table, int token) {
  assert(token < 64); // in kernel
  table[token] = 1;
}
int main() {
  int *table;
  cudaMalloc(&table, 256);
  lookup<<<1, 1>>>(table, 7);
  lookup<<<1, 1>>>(table, 64); // here
  printf("%s", cudaGetErrorName(cudaDeviceSynchronize()));
  printf(" %s", cudaGetErrorName(cudaGetLastError()));
  lookup<<<1, 1>>>(table, 7);
  printf(" %s", cudaGetErrorName(cudaGetLastError()));
  printf(" %s\n", cudaGetErrorName(cudaFree(table)));
}
