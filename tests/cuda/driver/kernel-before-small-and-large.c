// Stores just before the first small block, the first large one, and a later one.
// expect: kind=underflow access=write region=device object=100 offset=-4 kernel=store
// expect: kind=underflow access=write region=device object=4194304 offset=-4 kernel=store
// expect: kind=underflow access=write region=device object=300 offset=-4 kernel=store
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *small = device_block(100);
  char *large = device_block(4 << 20);
  char *later = device_block(300);
  OK(launch(store, NULL, small, -4, 100));
  OK(launch(store, NULL, large, -4, 100));
  OK(launch(store, NULL, later, -4, 100));
  OK(cuCtxSynchronize());
}
