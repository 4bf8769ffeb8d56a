// Kernels reach memory that is no block, directly and by an offset from a block.
// expect: clean
// flags: -lineinfo -lcuda
// options: --check-launches all
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
__device__ int variable[64];
__global__ void direct(int *values, int *sum) { atomicAdd(sum, values[threadIdx.x] = 1); }
__global__ void by_offset(int *block, long offset, int *sum) { atomicAdd(sum, block[offset + threadIdx.x] = 1); }
__global__ void on_device_heap(int **slot) { *slot = (int *)malloc(256); }
__global__ void stored(int **slot, int *sum) { atomicAdd(sum, (*slot)[threadIdx.x] = 1); }

int *block, *sum;

void touch(int *values, cudaStream_t stream = 0) {
  direct<<<1, 64, 0, stream>>>(values, sum);
  by_offset<<<1, 64, 0, stream>>>(block, values - block, sum);
}

int *map() {
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory;
  CUdeviceptr start;
  cuMemAddressReserve(&start, 2 << 20, 0, 0, 0);
  cuMemCreate(&memory, 2 << 20, &properties, 0);
  cuMemMap(start, 2 << 20, 0, memory, 0);
  cuMemSetAccess(start, 2 << 20, &access, 1);
  return (int *)start;
}

int main() {
  int *other, **slot, result;
  cudaMalloc(&block, 256);
  cudaMalloc(&sum, sizeof(int));
  cudaMalloc(&slot, sizeof other);
  cudaMemset(sum, 0, sizeof(int));
  touch(map());
  cudaGetSymbolAddress((void **)&other, variable);
  touch(other);
  cudaHostRegister(other = (int *)aligned_alloc(4096, 4096), 4096, cudaHostRegisterMapped);
  touch(other);
  on_device_heap<<<1, 1>>>(slot);
  stored<<<1, 64>>>(slot, sum);

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&other, 256, stream);
  touch(other, stream);
  cudaFreeAsync(other, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph);
  cudaGraphLaunch(runnable, stream);
  cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost);
  printf("%d %d\n", result, cudaGetLastError());
}
