// Blocks go with their context, except a pool's.
// expect: clean
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *pooled;
  OK(cuMemAllocAsync(&pooled, 100, NULL));
  for (int size = 3000; size > 0; size -= 1000) {
    OK(cuMemFree_v2(device_block(size)));
    OK(launch(store, NULL, device_block(size), 0, size));
    OK(cuDevicePrimaryCtxReset_v2(0));
    start();
  }
  OK(cuMemFree_v2(pooled));
}
