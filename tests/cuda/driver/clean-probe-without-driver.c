// A program that looks for CUDA without having loaded it finds none.
// expect: clean
#include "kit.h"

#include <dlfcn.h>

int main(void) {
  printf("%p %p %p\n", dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"), dlsym(dlopen(NULL, RTLD_NOW), "cudaMalloc"), dlsym(RTLD_DEFAULT, "cuInit"));
}
