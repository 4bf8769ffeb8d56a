// --on-error abort cannot prevent a kernel's damage, but the program goes no further than its next wait.
// expect: kind=overflow region=device object=100 kernel=store outcome=ran
// options: --on-error abort --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(100);
  OK(launch(store, NULL, block, 0, 101)); // here
  OK(cuCtxSynchronize());
  cuMemFree_v2(block + 1);
}
