// A stand-in libcudart. Like the real one it loads the driver privately and asks it for every function.
// It is built twice, with different sizes of its one symbol, to stand for two versions in one process.
#include <dlfcn.h>
#include <stddef.h>

typedef int Function();

static Function *driver(const char *name) {
  static Function *lookup;
  Function *found;
  if (!lookup) {
    void *context;
    Function *first = (Function *)dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL), "cuGetProcAddress_v2");
    first("cuGetProcAddress", &lookup, 13000, 0ul, NULL);
    driver("cuInit")(0);
    driver("cuDevicePrimaryCtxRetain")(&context, 0);
    driver("cuCtxSetCurrent")(context);
  }
  lookup(name, &found, 13000, 0ul, NULL);
  return found;
}

int cudaRuntimeGetVersion(int *version) { return *version = 13000, 0; }
int cudaMalloc(void **out, size_t size) { return driver("cuMemAlloc")(out, size); }
int cudaFree(void *address) { return driver("cuMemFree")(address); }
int cudaMemcpy(void *to, const void *from, size_t size, int kind) { return driver("cuMemcpyHtoD")(to, from, size); }
int cudaGetSymbolSize(size_t *size, const void *symbol) { return *size = SYMBOL_BYTES, 0; }
int cudaGetSymbolAddress(void **address, const void *symbol) { return *address = (void *)(1ul << 40), 0; }
int cudaMemcpyToSymbol(const void *symbol, const void *from, size_t size, size_t offset, int kind) { return offset + size > SYMBOL_BYTES; }
