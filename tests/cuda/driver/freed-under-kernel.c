// A block is freed on one stream while a kernel that stores into it waits on another.
// expect: kind=use-after-free access=write region=device object=256 kernel=store
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle work = new_stream(), cleanup = new_stream();
  char *block = pool_block(256, cleanup); // allocated
  OK(launch(store, cleanup, block, 0, 256));
  OK(cuStreamSynchronize(cleanup));
  volatile int *flag = gate(work);
  OK(launch(store, work, block, 0, 256)); // here
  OK(cuMemFreeAsync(block, cleanup)); // freed
  OK(cuStreamSynchronize(cleanup));
  *flag = 1;
  OK(cuCtxSynchronize());
}
