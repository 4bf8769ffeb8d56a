// Thousands of launches that are all alike are checked in batches, and still name their kernel and line.
// expect: kind=overflow access=write region=device object=100 kernel=store
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(100); // allocated
  for (volatile int step = 0; step < 2000; step++) OK(launch(store, NULL, block, 99, 100 + (step == 1995))); // here
  OK(launch(store_too, NULL, block, 0, 100));
  OK(cuCtxSynchronize());
}
