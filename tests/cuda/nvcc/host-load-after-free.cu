// The driver's start keeps thousands of blocks, which must leave a guard for the program's own.
// expect: kind=use-after-free access=read region=heap object=4000
#include <cstdlib>

int main() {
  float *device;
  cudaMalloc(&device, 4000);
  volatile float *host = (float *)malloc(4000); // allocated
  cudaMemcpy((void *)host, device, 4000, cudaMemcpyDeviceToHost);
  free((void *)host); // freed
  float stale = host[3]; // here
  cudaFree(device);
  return stale == 1.0f;
}
