// A process without cutrace opens a small and a large block, and must see their first bytes.
// expect: clean
// options: --no-follow
#include <cstdio>
#include <cstdlib>

int main(int argc, char **argv) {
  cudaIpcMemHandle_t handles[2];
  int *blocks[2], value = 42;
  if (argc > 1) {
    if (fread(handles, sizeof handles, 1, stdin) != 1) return 1;
    for (auto handle : handles) {
      if (cudaIpcOpenMemHandle((void **)blocks, handle, cudaIpcMemLazyEnablePeerAccess)) return 2;
      if (cudaMemcpy(&value, blocks[0], sizeof value, cudaMemcpyDeviceToHost) || value != 42) return 3;
    }
    return 0;
  }
  for (int i = 0; i < 2; i++) {
    cudaMalloc(&blocks[i], i ? 5 << 20 : 100);
    cudaMemcpy(blocks[i], &value, sizeof value, cudaMemcpyHostToDevice);
    if (cudaDeviceSynchronize() || cudaIpcGetMemHandle(&handles[i], blocks[i])) return 1;
  }
  FILE *importer = popen("./case import", "w");
  fwrite(handles, sizeof handles, 1, importer);
  int status = pclose(importer);
  printf("importer %d\n", status);
  return status || cudaFree(blocks[0]) || cudaFree(blocks[1]);
}
