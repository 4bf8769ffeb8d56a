// A kernel overruns a device block of another context, in which nothing is ever launched.
// expect: kind=overflow access=write region=device object=300 kernel=store
// flags: -lcuda
#include "../../driver/kit.h"

int main(void) {
  start();
  char *block = device_block(300); // allocated
  Handle other;
  OK(cuCtxCreate_v2(&other, 0, 0));
  load_kernels();
  OK(launch(store, NULL, block, 0, 301)); // here
  OK(cuStreamSynchronize(NULL));
}
