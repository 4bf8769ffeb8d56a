// Under --leaks nothing is said of the driver's own memory, nor of a block that is still pointed to.
// expect: clean
// options: --leaks
__global__ void fill(char *bytes) { bytes[threadIdx.x] = 1; }

char *kept;

int main() {
  char *freed;
  cudaMalloc(&kept, 100);
  cudaMallocHost(&freed, 100);
  fill<<<1, 100>>>(kept);
  return cudaDeviceSynchronize() || cudaFreeHost(freed);
}
