// A guarded block is aligned for textures, and network libraries can register it.
// expect: clean
// options: --guard
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(168);
  int capable = 0, one = 1;
  OK(cuPointerGetAttribute(&capable, RDMA_CAPABLE, block));
  printf("%zu %d %d\n", (size_t)block % 512, capable, cuPointerSetAttribute(&one, SYNCHRONOUS_COPIES, block));
  printf("%zu %zu\n", (size_t)pinned_block(168) % 512, (size_t)pinned_block(8192) % 512);
}
