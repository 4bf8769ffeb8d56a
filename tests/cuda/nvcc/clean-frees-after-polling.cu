// The host learns that copies have ended by polling their destination, a query and a host function.
// expect: clean
#include <cstdio>
#include <cstdlib>
#include <cstring>

int main() {
  cudaStream_t work, cleanup;
  cudaStreamCreateWithFlags(&work, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&cleanup, cudaStreamNonBlocking);
  for (int round = 0; round < 60; round++) {
    size_t size = round % 2 ? 4 : 8 << 20;
    char *device, *host = (char *)calloc(size, 1);
    volatile bool has_run = false;
    cudaHostRegister(host, size, 0);
    cudaMallocAsync(&device, size, work);
    cudaMemsetAsync(device, 7, size, work);
    cudaMemcpyAsync(host, device, size, cudaMemcpyDeviceToHost, work);
    if (round % 3 == 0) {
      for (size_t at = 0; at < size; at++)
        while (((volatile char *)host)[at] != 7) {}
    } else if (round % 3 == 1) {
      while (cudaStreamQuery(work) == cudaErrorNotReady) {}
    } else {
      cudaLaunchHostFunc(work, [](void *flag) { *(volatile bool *)flag = true; }, (void *)&has_run);
      while (!has_run) {}
    }
    cudaFreeAsync(device, cleanup);
    free(host);
    cudaHostUnregister(host);
  }
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
