// A cooperative grid that fills the device, clusters, asynchronous copies, WMMA, printf, and launches that must fail.
// expect: clean
// flags: -lineinfo
// options: --check-launches all
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>
#include <mma.h>
namespace groups = cooperative_groups;
using namespace nvcuda::wmma;

__global__ void whole_grid(float *values, float *sums) {
  __shared__ float staged[256];
  auto block = groups::this_thread_block();
  values[groups::this_grid().thread_rank()] = sinf(blockIdx.x + threadIdx.x);
  groups::this_grid().sync();
  groups::memcpy_async(block, staged, values + (blockIdx.x + 1) % gridDim.x * 256, sizeof staged);
  groups::wait(block);
  float sum = groups::reduce(groups::tiled_partition<32>(block), staged[threadIdx.x] * 1.1f + 3, groups::plus<float>());
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void in_clusters(float *sums) {
#if __CUDA_ARCH__ >= 900
  extern __shared__ float own[];
  auto cluster = groups::this_cluster();
  own[20000] = sums[blockIdx.x];
  cluster.sync();
  sums[blockIdx.x] = *cluster.map_shared_rank(own + 20000, cluster.block_rank() ^ 1) + cluster.num_blocks();
  cluster.sync();
#endif
}

__global__ void multiply(const float *values, half *halves, float *product) {
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  for (int i = threadIdx.x; i < 256; i += 32) halves[i] = values[i];
  __syncthreads();
  fill_fragment(sum, 0);
  load_matrix_sync(left, halves, 16);
  load_matrix_sync(right, halves, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(product, sum, 16, mem_row_major);
  __syncthreads();
  if (threadIdx.x == 0) printf("%s %a\n", "product", product[255]);
}

int main() {
  int each, processors, has_clusters;
  float *values, *sums, *product, sum[2];
  half *halves;
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, whole_grid, 256, 0);
  cudaMalloc(&values, each * processors * 256 * sizeof(float));
  cudaMalloc(&sums, each * processors * sizeof(float));
  cudaMalloc(&halves, 256 * sizeof(half));
  cudaMalloc(&product, 256 * sizeof(float));
  void *arguments[] = {&values, &sums};
  printf("%d", cudaLaunchCooperativeKernel(whole_grid, each * processors, 256, arguments));
  printf(" %d", cudaLaunchCooperativeKernel(whole_grid, each * processors + 1, 256, arguments));
  if (has_clusters) {
    cudaLaunchAttribute pairs = {cudaLaunchAttributeClusterDimension};
    pairs.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {8, 1, 90000, nullptr, &pairs, 1};
    printf(" %d", cudaLaunchKernelEx(&config, in_clusters, sums));
    cudaFuncSetAttribute(in_clusters, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);
    printf(" %d", cudaLaunchKernelEx(&config, in_clusters, sums));
  }
  multiply<<<1, 32>>>(values, halves, product);
  cudaError_t status = cudaMemcpy(sum, sums, sizeof sum, cudaMemcpyDeviceToHost);
  printf(" %d %a %a\n", status, sum[0], sum[1]);
}
