// A program reads a captured node back, and changes it in the executable graph.
// expect: clean
// flags: -lineinfo
// options: --check-launches all
#include <cstdio>
__global__ void add(int *values, int step) { values[threadIdx.x] += step; }
int main() {
  int *values, step = 10, result;
  size_t count = 1;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t runnable;
  cudaKernelNodeParams parameters;
  cudaMalloc(&values, 256);
  cudaMemset(values, 0, 256);
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  add<<<1, 64, 0, stream>>>(values, 1);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph);
  cudaGraphLaunch(runnable, stream);
  cudaGraphGetNodes(graph, &node, &count);
  printf("%d", cudaGraphKernelNodeGetParams(node, &parameters));
  printf(" %d", parameters.func == add);
  void *arguments[] = {&values, &step};
  parameters.kernelParams = arguments;
  printf(" %d", cudaGraphExecKernelNodeSetParams(runnable, node, &parameters));
  cudaGraphLaunch(runnable, stream);
  cudaMemcpy(&result, values + 63, sizeof result, cudaMemcpyDeviceToHost);
  printf(" %d %d\n", result, cudaGetLastError());
}
