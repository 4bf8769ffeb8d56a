// A CUDA 11 driver has no ids for streams, and no names or layouts for kernels.
// expect: kind=overflow access=write region=device object=100 offset=100
// flags: -lcuda
#include "../../driver/kit.h"

int main(void) {
  stand_in_act_as(11080);
  start();
  Handle stream = new_stream();
  char *block = device_block(100); // allocated
  OK(launch(store, NULL, block, 0, 100));
  OK(cuCtxSynchronize());
  OK(launch(store, stream, block, 0, 101)); // here
  OK(cuStreamSynchronize(stream));
}
