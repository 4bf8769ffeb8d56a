// A wild store surfaces many launches later.
// expect: kind=device-fault kernel=store_too
// prints: done
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(100);
  for (int step = 0; step < 50; step++) {
    launch(store, NULL, block, 0, 100);
    if (step == 20) launch(store_too, NULL, block, 1L << 40, (1L << 40) + 1); // here
  }
  GIVES(ILLEGAL_ADDRESS, cuCtxSynchronize());
  puts("done");
}
