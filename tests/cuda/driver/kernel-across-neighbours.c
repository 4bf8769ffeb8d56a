// An overrun that runs through the next blocks and their zones is one bug.
// expect: kind=overflow access=write region=device object=100 offset=100 kernel=store
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(100); // allocated
  for (int i = 0; i < 8; i++) device_block(200);
  OK(launch(store, NULL, block, 0, 9000)); // here
  OK(cuCtxSynchronize());
}
