// While a host function holds a stream up, calls about memory return as they do without cutrace.
// expect: clean
// options: --guard
#include <cstdint>
#include <cstdio>
#include <unistd.h>

int main() {
  alarm(30);
  static volatile bool is_open;
  char *block;
  size_t unused, total;
  uint64_t used;
  cudaMemPool_t pool;
  cudaStream_t gated, other;
  cudaStreamCreateWithFlags(&gated, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaDeviceGetDefaultMemPool(&pool, 0);
  cudaMallocHost(&block, 1000), cudaFreeHost(block);
  cudaMallocAsync(&block, 1000, other);
  cudaLaunchHostFunc(gated, [](void *) { while (!is_open) usleep(100); }, nullptr);
  for (int round = 0; round < 5; round++) {
    cudaFreeAsync(block, other);
    cudaStreamSynchronize(other);
    cudaMallocAsync(&block, 1000, other);
  }
  cudaMemGetInfo(&unused, &total);
  cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used);
  is_open = true;
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
