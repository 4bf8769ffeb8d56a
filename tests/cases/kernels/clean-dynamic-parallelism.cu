// A kernel launches kernels, in a program of relocatable code.
// expect: clean
// flags: -arch=sm_80 -rdc=true -lineinfo
// options: --check-launches all
#include <cstdio>
__device__ int rounds;
__global__ void add(int *values) { values[threadIdx.x] += threadIdx.x + rounds; }
__global__ void launch(int *values) {
  rounds += threadIdx.x == 0;
  __syncthreads();
  add<<<1, 32>>>(values + 32 * threadIdx.x);
}
int main() {
  int *values, last;
  cudaMalloc(&values, 128 * sizeof(int));
  cudaMemset(values, 0, 128 * sizeof(int));
  launch<<<1, 4>>>(values);
  add<<<1, 128>>>(values);
  cudaError_t status = cudaMemcpy(&last, values + 127, sizeof last, cudaMemcpyDeviceToHost);
  printf("%d %d\n", status, last);
}
