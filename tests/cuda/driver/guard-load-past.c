// Under --guard a load past the end faults.
// expect: kind=device-fault kernel=load
// options: --guard --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(1024);
  OK(launch(store, NULL, block, 0, 1024));
  launch(load, NULL, block, 1024, 1025); // here
  cuCtxSynchronize();
}
