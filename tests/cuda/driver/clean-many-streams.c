// More streams come and go than there are lanes, and an idle one is seen to be idle.
// expect: clean
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *block = device_block(100);
  for (int step = 0; step < 300; step++) {
    Handle stream = new_stream();
    OK(launch(store, stream, block, 0, 100));
    if (step % 4 == 0) OK(cuCtxSynchronize() || cuStreamQuery(stream));
    OK(cuStreamDestroy_v2(stream));
  }
}
