// cuBLAS is told of more elements than the vector has.
// expect: kind=overflow access=write region=device object=4000 offset=4000
// flags: -lcublas
#include <cublas_v2.h>

int main() {
  cublasHandle_t handle;
  cublasCreate(&handle);
  float *values, factor = 3;
  cudaMalloc(&values, 1000 * sizeof(float)); // allocated
  cublasSscal(handle, 1010, &factor, values, 1); // here
  cudaFree(values);
  cublasDestroy(handle);
}
