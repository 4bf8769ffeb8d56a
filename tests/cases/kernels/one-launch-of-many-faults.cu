// A kernel without PTX is launched from three lines, and work goes on after its fault.
// expect: kind=device-fault kernel=scatter
// prints: cudaErrorIllegalAddress
#include <cstdio>
__global__ void scatter(float *values, long index) { values[index] = 1; }
int main() {
  float *values;
  cudaMalloc(&values, 1024);
  for (int step = 0; step < 50; step++) scatter<<<1, 1>>>(values, step);
  scatter<<<1, 1>>>(values, 1L << 38); // here
  for (int step = 0; step < 50; step++) scatter<<<1, 1>>>(values, step);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
