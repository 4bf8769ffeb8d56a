// A plugin brings its own runtime, after another one was loaded. Its calls reach that runtime and count once.
// expect: kind=overflow access=write call=cudaMemcpy region=device object=100 count=1
// expect: kind=overflow access=write call=cudaMemcpyToSymbol object=64 size=128
// prints: 1 1 0
// plugin: yes
// flags: -Wl,--as-needed -lcudart-64
#include <dlfcn.h>
#include <stdio.h>

#ifdef PLUGIN
int cudaMalloc(void **, size_t), cudaFree(void *), cudaMemcpy(void *, const void *, size_t, int);
int cudaMemcpyToSymbol(const void *, const void *, size_t, size_t, int);

void work(void) {
  static char host[200], symbol;
  void *block;
  cudaMalloc(&block, 100);
  int copied = cudaMemcpy(block, host, 101, 1);
  int copied_to_symbol = cudaMemcpyToSymbol(&symbol, host, 128, 0, 1);
  printf("%d %d %d\n", copied, copied_to_symbol, cudaFree(block));
}
#else
int main(void) {
  dlopen("libcudart-256.so", RTLD_NOW | RTLD_LOCAL);
  ((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW | RTLD_LOCAL), "work"))();
}
#endif
