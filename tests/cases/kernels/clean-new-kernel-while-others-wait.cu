// Loading a twin waits for every stream. Here a kernel, and then a stream, wait for the launch of a new kernel.
// expect: clean
// flags: -lineinfo -lcuda
// options: --check-launches all
#include <cstdio>
#include <cuda.h>
#include <unistd.h>
__global__ void wait_for(volatile int *flag) {
  while (!*flag) {}
}
template <int value> __global__ void set(volatile int *flag) { *flag = value; }
int main() {
  alarm(60);
  int *flag;
  cudaStream_t waiting, setting;
  cudaFuncAttributes loaded;
  cudaStreamCreateWithFlags(&waiting, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&setting, cudaStreamNonBlocking);
  cudaMallocHost(&flag, sizeof *flag);
  *flag = 0;
  cudaFuncGetAttributes(&loaded, set<1>);
  cudaFuncGetAttributes(&loaded, set<2>);
  wait_for<<<1, 1, 0, waiting>>>(flag);
  set<1><<<1, 1, 0, setting>>>(flag);
  printf("%d", cudaDeviceSynchronize());
  cuStreamWaitValue32(waiting, CUdeviceptr(flag), 2, CU_STREAM_WAIT_VALUE_EQ);
  set<2><<<1, 1, 0, setting>>>(flag);
  printf(" %d\n", cudaDeviceSynchronize());
}
