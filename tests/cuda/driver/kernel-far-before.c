// An underrun that reaches the zone of the block below is not that block's overflow.
// expect: kind=underflow access=write region=device object=300 kernel=store
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  device_block(200);
  char *block = device_block(300); // allocated
  OK(launch(store, NULL, block, -1100, 0)); // here
  OK(cuCtxSynchronize());
}
