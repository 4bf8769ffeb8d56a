// A 3D copy has one layer more than the volume.
// expect: kind=overflow access=write call=cudaMemcpy3D region=device
int main() {
  static char host[4][7][100];
  cudaMemcpy3DParms copy = {};
  cudaMalloc3D(&copy.dstPtr, make_cudaExtent(100, 7, 3)); // allocated
  copy.srcPtr = make_cudaPitchedPtr(host, 100, 100, 7);
  copy.extent = make_cudaExtent(100, 7, 4);
  copy.kind = cudaMemcpyHostToDevice;
  cudaMemcpy3D(&copy); // here
}
