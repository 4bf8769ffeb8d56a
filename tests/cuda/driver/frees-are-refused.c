// Each bad free gets the driver's code, and the block stays usable.
// expect: kind=invalid-free call=cuMemFree object=100 offset=8
// expect: kind=mismatched-free call=cuMemFreeHost object=100
// expect: kind=mismatched-free call=cuMemFree region=pinned object=200
// expect: kind=mismatched-free call=cuMemFree region=heap object=300
// expect: kind=mismatched-free call=free region=managed object=400
// expect: kind=double-free call=cuMemFree object=100
// expect: kind=double-free object=314572800
// expect: kind=invalid-free call=cuMemFreeAsync
// prints: done
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *device = device_block(100), *huge = device_block(300 << 20), *pinned, *managed;
  OK(cuMemAllocHost_v2(&pinned, 200));
  OK(cuMemAllocManaged(&managed, 400, 1));
  GIVES(INVALID_VALUE, cuMemFree_v2(device + 8));
  GIVES(INVALID_VALUE, cuMemFreeHost(device));
  GIVES(INVALID_VALUE, cuMemFree_v2(pinned));
  GIVES(INVALID_VALUE, cuMemFree_v2(malloc(300)));
  GIVES(INVALID_VALUE, cuMemFreeAsync((void *)0x123456000, NULL));
  free(managed);
  OK(cuMemFree_v2(device) || cuMemFree_v2(huge) || cuMemFreeHost(pinned) || cuMemFree_v2(managed));
  GIVES(INVALID_VALUE, cuMemFree_v2(device));
  GIVES(INVALID_VALUE, cuMemFree_v2(huge));
  puts("done");
}
