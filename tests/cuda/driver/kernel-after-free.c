// A kernel stores into a freed block, whose address a new block has not been given.
// expect: kind=use-after-free access=write region=device object=400 offset=8 kernel=store
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(400); // allocated
  OK(cuMemFree_v2(block)); // freed
  device_block(400);
  OK(launch(store, NULL, block, 8, 16)); // here
  OK(cuCtxSynchronize());
}
