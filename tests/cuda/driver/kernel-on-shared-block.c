// Two streams take turns with a block, and one of them overruns it once.
// expect: kind=overflow access=write region=device object=100 kernel=store_too
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle first = new_stream(), second = new_stream();
  char *block = device_block(100);
  for (int step = 0; step < 20; step++) {
    OK(launch(store, first, block, 0, 100));
    follow(second, first);
    OK(launch(store_too, second, block, 0, step == 11 ? 101 : 100)); // here
    follow(first, second);
  }
  OK(cuCtxSynchronize());
}
