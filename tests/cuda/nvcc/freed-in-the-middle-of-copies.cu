// Registered blocks are freed while long copies are under way.
// expect: kind=use-after-free access=read region=heap object=268435456 call=cudaMemcpyAsync
// expect: kind=use-after-free access=write region=heap object=268435457 call=cudaMemcpyAsync
#include <cstdlib>

int main() {
  size_t size = 256 << 20;
  char *device, *source = (char *)calloc(size, 1), *target = (char *)calloc(size + 1, 1);
  cudaMalloc(&device, size);
  cudaHostRegister(source, size, 0);
  cudaHostRegister(target, size, 0);
  cudaMemset(device, 7, size);
  cudaMemcpyAsync(target, device, size, cudaMemcpyDeviceToHost);
  while (!*(volatile char *)target) {}
  free(target);
  cudaMemcpyAsync(device, source, size, cudaMemcpyHostToDevice);
  free(source);
  cudaDeviceSynchronize();
}
