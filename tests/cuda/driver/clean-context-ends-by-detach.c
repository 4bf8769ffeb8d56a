// A context ends with its last detach, and its handle then means another.
// expect: clean
// flags: -lcuda
#include "kit.h"

int main(void) {
  OK(cuInit(0));
  for (int size = 3000; size > 0; size -= 1000) {
    Handle own, again;
    OK(cuCtxCreate_v2(&own, 0, 0));
    load_kernels();
    char *block = device_block(size);
    OK(cuCtxAttach(&again, 0));
    OK(cuCtxDetach(again));
    OK(launch(store, NULL, block, 0, size));
    OK(cuMemFree_v2(block));
    OK(launch(store, NULL, device_block(size), 0, size));
    OK(cuCtxDetach(own));
  }
}
