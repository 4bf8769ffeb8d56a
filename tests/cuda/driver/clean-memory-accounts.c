// Neither zones nor the quarantine show in the driver's accounts.
// expect: clean
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  size_t before, total, size;
  char *start;
  OK(cuMemGetInfo_v2(&before, &total));
  char *block = device_block(100 << 20), *pinned;
  OK(cuMemAllocHost_v2(&pinned, 5000));
  OK(cuMemGetAddressRange_v2(&start, &size, block + 5));
  printf("%d %zu\n", start == block, size);
  OK(cuMemGetAddressRange_v2(&start, &size, pinned + 5));
  printf("%d %zu\n", start == pinned, size);
  OK(cuMemFree_v2(block));
  printf("%d\n", cuMemGetAddressRange_v2(&start, &size, block));
  printf("%d %d\n", cuMemAlloc_v2(&start, 0), cuMemAlloc_v2(&start, -1ul));
}
