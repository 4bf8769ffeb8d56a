// Four streams work on chunks of one block at the same time, and the last chunk is too long.
// expect: kind=overflow access=write region=device object=4000000 offset=4000000 kernel=scale
__global__ void scale(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 2; }

int main() {
  float *values;
  cudaMalloc(&values, 1000000 * sizeof(float)); // allocated
  for (int chunk = 0; chunk < 4; chunk++) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    scale<<<977, 256, 0, stream>>>(values + chunk * 250000); // here
  }
  cudaDeviceSynchronize();
}
