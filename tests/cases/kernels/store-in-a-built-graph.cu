// A node that was added by hand writes past its block. The damaged zone is no second finding.
// expect: kind=overflow access=write region=device object=1000 kernel=fill
// flags: -lineinfo
// options: --check-launches all
__global__ void fill(char *bytes) {
  bytes[threadIdx.x] = 1; // in kernel
}
int main() {
  char *bytes;
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t runnable;
  cudaMalloc(&bytes, 1000); // allocated
  void *arguments[] = {&bytes};
  cudaKernelNodeParams parameters = {(void *)fill, 1, 1024, 0, arguments};
  cudaGraphCreate(&graph, 0);
  cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters);
  cudaGraphInstantiate(&runnable, graph);
  cudaGraphDestroy(graph);
  for (int step = 0; step < 3; step++) cudaGraphLaunch(runnable, 0); // here
  cudaDeviceSynchronize();
}
