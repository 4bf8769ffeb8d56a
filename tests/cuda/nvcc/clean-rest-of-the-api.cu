// Exact fits through 3D, array, batch and symbol copies, registered memory, attachments and pools.
// expect: clean
// flags: -cudart shared
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%d: %d\n", __LINE__, int(call))

__device__ int table[16];
__global__ void fill(char *bytes) { bytes[threadIdx.x] = 1; }

int main() {
  char *host = (char *)calloc(100 * 7, 3), *pinned, *alias, *managed, *pooled, *large;
  cudaMalloc(&large, 64 << 20);
  SHOW(uintptr_t(large) % (2 << 20));
  cudaFree(large);

  cudaMemcpy3DParms volume = {};
  volume.extent = make_cudaExtent(100, 7, 3);
  volume.srcPtr = make_cudaPitchedPtr(host, 100, 100, 7);
  volume.kind = cudaMemcpyHostToDevice;
  SHOW(cudaMalloc3D(&volume.dstPtr, volume.extent));
  SHOW(volume.dstPtr.pitch);
  SHOW(cudaMemset3D(volume.dstPtr, 0, volume.extent));
  SHOW(cudaMemcpy3D(&volume));
  cudaArray_t array;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<char>();
  SHOW(cudaMallocArray(&array, &format, 100, 21));
  SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 100, 100, 21, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpyToSymbol(table, host, 60, 4));
  SHOW(cudaMemcpyFromSymbol(host, table, 64));

  cudaStream_t stream;
  cudaStreamCreate(&stream);
  SHOW(cudaHostAlloc(&pinned, 8192, cudaHostAllocMapped));
  SHOW(cudaHostGetDevicePointer(&alias, pinned, 0) || alias != pinned || uintptr_t(pinned) % 4096);
  SHOW(cudaMallocManaged(&managed, 100, cudaMemAttachHost));
  SHOW(cudaStreamAttachMemAsync(stream, managed, 100));
  fill<<<1, 100, 0, stream>>>(managed);
  SHOW(cudaHostRegister(host, 2100, 0));
  SHOW(cudaMemcpyAsync(pinned, host, 2100, cudaMemcpyDefault, stream));
  SHOW(cudaMemcpyPeerAsync(volume.dstPtr.ptr, 0, managed, 0, 100, stream));
#if CUDART_VERSION >= 13000
  void *to[] = {volume.dstPtr.ptr}, *from[] = {host};
  size_t sizes[] = {2100}, first = 0;
  cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
  SHOW(cudaMemcpyBatchAsync(to, from, sizes, 1, &attributes, &first, 1, stream));
#endif

  cudaMemPool_t pool;
  cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypePosixFileDescriptor, {cudaMemLocationTypeDevice, 0}};
  cudaMemPoolPtrExportData exported;
  uint64_t used;
  SHOW(cudaMemPoolCreate(&pool, &properties));
  SHOW(cudaMallocFromPoolAsync(&pooled, 100, pool, stream));
  SHOW(cudaMemPoolExportPointer(&exported, pooled));
  SHOW(cudaFreeAsync(pooled, stream));
  SHOW(cudaMallocFromPoolAsync(&pooled, 100, pool, stream));
  fill<<<1, 100, 0, stream>>>(pooled);
  SHOW(cudaFreeAsync(pooled, stream));
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used) || used);
  SHOW(cudaMemPoolDestroy(pool));
  SHOW(cudaHostUnregister(host) || cudaFreeHost(pinned) || cudaFree(managed) || cudaFree(volume.dstPtr.ptr));
  cudaPointerAttributes freed;
  SHOW(cudaPointerGetAttributes(&freed, managed));
  SHOW(freed.type);
  SHOW(cudaGetLastError());
}
