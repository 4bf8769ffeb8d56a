// A kernel on a green context's stream overruns a block, which outlives that context.
// expect: kind=overflow access=write region=device object=100 kernel=fill
// prints: 0 0
// flags: -lcuda
#include <cstdio>
#include <cuda.h>

__global__ void fill(char *bytes) { bytes[threadIdx.x] = 1; }

int main() {
  CUdevResource all, part;
  CUdevResourceDesc description;
  CUgreenCtx green;
  CUcontext context;
  CUstream stream;
  unsigned parts = 1;
  cudaFree(nullptr);
  cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM);
  cuDevSmResourceSplitByCount(&part, &parts, &all, nullptr, 0, 8);
  cuDevResourceGenerateDesc(&description, &part, 1);
  cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0);
  cuCtxFromGreenCtx(&context, green);
  cuCtxPushCurrent(context);
  char *block;
  cudaMalloc(&block, 100); // allocated
  fill<<<1, 100>>>(block);
  cudaStreamSynchronize(0);
  fill<<<1, 101, 0, stream>>>(block); // here
  int status = cudaStreamSynchronize(stream);
  cuStreamDestroy(stream);
  cuCtxPopCurrent(&context);
  cuGreenCtxDestroy(green);
  printf("%d %d\n", status, cudaFree(block));
}
