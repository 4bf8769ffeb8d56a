// The program can have all the memory that it is told is free, also after frees.
// expect: clean
// flags: -lcuda
#include "../../driver/kit.h"

int main(void) {
  start();
  size_t before, after, total;
  OK(cuMemGetInfo_v2(&before, &total));
  OK(cuMemFree_v2(device_block(100 << 20)));
  OK(cuMemFree_v2(device_block(before >> 21 << 21)));
  OK(cuMemFree_v2(device_block(100 << 20)));
  OK(cuMemGetInfo_v2(&after, &total));
  printf("%d\n", before == after);
}
