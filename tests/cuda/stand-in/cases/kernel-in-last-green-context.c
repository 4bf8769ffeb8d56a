// A kernel overruns a block, which then ends with the green context that kept the primary one alive.
// expect: kind=overflow access=write region=device object=100 kernel=store
// flags: -lcuda
#include "../../driver/kit.h"

int main(void) {
  Handle green;
  OK(cuGreenCtxCreate(&green, NULL, 0, 0));
  OK(cuCtxSetCurrent(green));
  load_kernels();
  OK(launch(store, NULL, device_block(100), 0, 101)); // here
  OK(cuCtxSynchronize());
  OK(cuGreenCtxDestroy(green));
}
