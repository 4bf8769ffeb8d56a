// With --guard the freed block is unmapped, and the finding is as exact as without.
// expect: kind=use-after-free access=read region=device object=4096 kernel=first
// flags: -lineinfo
// options: --guard
__global__ void first(float *const *rows, float *out) {
  *out = rows[0][3]; // in kernel
}
int main() {
  float *row, **rows, *out;
  cudaMalloc(&row, 4096); // allocated
  cudaMalloc(&rows, sizeof row);
  cudaMalloc(&out, sizeof(float));
  cudaMemcpy(rows, &row, sizeof row, cudaMemcpyHostToDevice);
  cudaFree(row); // freed
  first<<<1, 1>>>(rows, out); // here
  cudaDeviceSynchronize();
}
