// One launch among many stores a byte too far.
// expect: kind=overflow access=write region=device object=1001 offset=1001 size=1 kernel=store_too
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(1001); // allocated
  for (int step = 0; step < 100; step++) {
    OK(launch(store, NULL, block, 0, 1001));
    if (step == 57) OK(launch(store_too, NULL, block, 0, 1002)); // here
  }
  OK(cuMemFree_v2(block));
}
