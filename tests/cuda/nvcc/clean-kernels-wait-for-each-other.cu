// A kernel spins until the host has allocated, and another stream's kernel has run.
// expect: clean
#include <cstdio>

__global__ void meet(volatile int *flag, int *other) {
  if (other) *flag = *other = 1;
  while (!*flag) {}
}

int main() {
  cudaStream_t first, second;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  int *flag, *plain, *pooled;
  size_t unused, total;
  cudaMalloc(&flag, sizeof(int));
  cudaMemsetAsync(flag, 0, sizeof(int), first);
  cudaStreamSynchronize(first);
  meet<<<1, 1, 0, first>>>(flag, nullptr);
  cudaMalloc(&plain, sizeof(int));
  cudaMallocAsync(&pooled, sizeof(int), second);
  cudaFreeAsync(pooled, second);
  cudaMemGetInfo(&unused, &total);
  meet<<<1, 1, 0, second>>>(flag, plain);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
