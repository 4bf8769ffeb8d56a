// cuMemFree does not wait for the work on a pool's block.
// expect: kind=use-after-free access=write call=cuMemsetD8Async object=100
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle work = new_stream();
  char *block = pool_block(100, work); // allocated
  volatile int *flag = gate(work);
  OK(cuMemsetD8Async(block, 1, 100, work)); // here
  OK(cuMemFree_v2(block)); // freed
  *flag = 1;
  OK(cuCtxSynchronize());
}
