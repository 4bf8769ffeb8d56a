// A graph is right as it was captured. After an update it reads past a smaller block.
// expect: kind=overflow access=read region=device object=200 kernel=copy
// flags: -lineinfo
// options: --check-launches all
__global__ void copy(const float *from, float *to) {
  to[threadIdx.x] = from[threadIdx.x]; // in kernel
}
cudaGraph_t capture(cudaStream_t stream, const float *from, float *to) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  copy<<<1, 64, 0, stream>>>(from, to);
  cudaStreamEndCapture(stream, &graph);
  return graph;
}
int main() {
  float *large, *small, *to;
  cudaStream_t stream;
  cudaGraphExec_t runnable;
  cudaGraphExecUpdateResultInfo result;
  cudaMalloc(&large, 256);
  cudaMalloc(&small, 200); // allocated
  cudaMalloc(&to, 256);
  cudaStreamCreate(&stream);
  cudaGraphInstantiate(&runnable, capture(stream, large, to));
  cudaGraphLaunch(runnable, stream);
  cudaGraphExecUpdate(runnable, capture(stream, small, to), &result);
  cudaGraphLaunch(runnable, stream); // here
  cudaGraphExecDestroy(runnable);
  cudaStreamSynchronize(stream);
}
