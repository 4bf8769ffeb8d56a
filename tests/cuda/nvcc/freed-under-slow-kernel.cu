// A block is freed on one stream while a kernel on another has yet to store into it.
// expect: kind=use-after-free access=write region=device object=256 kernel=slow_fill
__global__ void slow_fill(int *values) {
  for (int millisecond = 0; millisecond < 400; millisecond++) __nanosleep(1000000);
  values[threadIdx.x] = 1;
}

int main() {
  int *values;
  cudaStream_t work, cleanup;
  cudaStreamCreateWithFlags(&work, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&cleanup, cudaStreamNonBlocking);
  cudaMallocAsync(&values, 256, work); // allocated
  slow_fill<<<1, 64, 0, work>>>(values); // here
  cudaFreeAsync(values, cleanup); // freed
  cudaDeviceSynchronize();
}
