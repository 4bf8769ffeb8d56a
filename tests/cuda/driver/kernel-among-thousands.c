// With too many blocks to sweep, an unknown launch is left unnamed and a known one named.
// expect: kind=overflow access=write region=device object=100 kernel=
// expect: kind=overflow access=write region=device object=200 kernel=store_too
// expect: kind=underflow access=write region=device object=300 kernel=store_too
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  for (int i = 0; i < 2000; i++) device_block(64);
  char *table = device_block(8), *over = device_block(200), *under = device_block(300), *row = device_block(100);
  OK(cuMemcpyHtoD_v2(table, &row, 8));
  OK(launch(store, NULL, row, 0, 100));
  OK(launch(store_through, NULL, table, 0, 104));
  OK(launch(store, NULL, over, 0, 200));
  OK(launch(store, NULL, row, 0, 100));
  OK(launch(store_too, NULL, over, 0, 201));
  OK(launch(store_too, NULL, under, -1, 0));
  OK(launch(store, NULL, over, 0, 200));
  OK(cuCtxSynchronize());
}
