// A kernel sets only half of a block, and the result is made of all of it.
// expect: kind=uninitialised region=device object=8 offset=4
// command: hunt
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *whole = device_block(400);
  char *half = device_block(8); // allocated
  OK(launch(store, NULL, whole, 0, 400));
  OK(launch(store, NULL, half, 0, 4));
  int results[3];
  OK(cuMemcpyDtoH_v2(results, half, 8));
  OK(cuMemcpyDtoH_v2(results + 2, whole, 4));
  printf("%u\n", 0u + results[0] + results[1] + results[2]);
}
