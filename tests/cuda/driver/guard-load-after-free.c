// Under --guard a load from a freed block faults.
// expect: kind=use-after-free object=1000 kernel=load
// options: --guard --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(1000);
  OK(cuMemFree_v2(block)); // freed
  device_block(1000);
  launch(load, NULL, block, 0, 1); // here
  cuCtxSynchronize();
}
