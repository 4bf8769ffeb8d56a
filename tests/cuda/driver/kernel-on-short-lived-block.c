// The overrun block is back in its pool long before the device gets to the launch.
// expect: kind=overflow access=write region=device object=777 kernel=store_too
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle stream = new_stream();
  for (int step = 0; step < 1000; step++) {
    char *block;
    OK(cuMemAllocAsync(&block, 700 + step, stream)); // allocated
    if (step == 77) OK(launch(store_too, stream, block, 770, 778)); // here
    else OK(launch(store, stream, block, 0, 700 + step));
    OK(cuMemFreeAsync(block, stream));
  }
  OK(cuStreamSynchronize(stream));
}
