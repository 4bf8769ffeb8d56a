// A kernel overruns a block of another context, after a launch there that did not.
// expect: kind=overflow access=write region=managed object=300 kernel=store_too
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block;
  Handle other;
  OK(cuMemAllocManaged(&block, 300, 1)); // allocated
  OK(cuCtxCreate_v2(&other, 0, 0));
  load_kernels();
  OK(launch(store, NULL, block, 0, 300));
  OK(cuCtxSynchronize());
  OK(launch(store_too, NULL, block, 0, 301)); // here
  OK(cuCtxSynchronize());
}
