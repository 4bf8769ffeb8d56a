// Small sums in float, half and bfloat16 land one element past their blocks.
// expect: kind=overflow access=write object=400
// expect: kind=overflow access=write object=200 region=managed
// expect: kind=overflow access=write object=200 region=pinned
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class T> __global__ void add(T *sums, float amount) { sums[threadIdx.x] = float(sums[threadIdx.x]) + amount; }

int main() {
  float *singles;
  __half *halves;
  __nv_bfloat16 *brains;
  cudaMalloc(&singles, 400);
  cudaMallocManaged(&halves, 200);
  cudaMallocHost(&brains, 200);
  add<<<1, 101>>>(singles, 1e-20f);
  add<<<1, 101>>>(halves, 1e-6f);
  add<<<1, 101>>>(brains, 1e-20f);
  cudaDeviceSynchronize();
}
