// The launch that was given the block afterwards is not blamed for an overrun through a table.
// expect: kind=overflow access=write region=device object=100 kernel=store_through
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *row = device_block(100), *table = device_block(8);
  OK(cuMemcpyHtoD_v2(table, &row, 8));
  OK(launch(store_through, NULL, table, 0, 104)); // here
  OK(launch(store, NULL, row, 0, 100));
  OK(cuCtxSynchronize());
}
