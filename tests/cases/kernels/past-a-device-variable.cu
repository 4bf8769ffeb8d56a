// A histogram in a __device__ array has one bin too few, and an inlined helper counts.
// expect: kind=overflow access=write region=device object=64 offset=64 name=bins kernel=count
// flags: -lineinfo
__device__ int bins[16];
__device__ void add(int bin) { atomicAdd(&bins[bin], 1); }
__global__ void count() {
  add(threadIdx.x); // in kernel
}
int main() {
  count<<<1, 17>>>(); // here
  cudaDeviceSynchronize();
}
