// What the driver refuses without zones stays refused.
// expect: kind=overflow access=write region=device call=cuMemcpyHtoD object=100 size=100 offset=1
// expect: kind=underflow access=read call=cuMemcpyDtoH object=200 offset=-8
// expect: kind=overflow access=write region=device call=cuMemsetD32 object=200 size=800
// expect: kind=overflow access=read region=pinned object=50
// expect: kind=use-after-free access=read call=cuMemcpyAsync object=100
// prints: done
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  static char host[200];
  char *first = device_block(100), *second = device_block(200), *pinned;
  OK(cuMemAllocHost_v2(&pinned, 50));
  GIVES(INVALID_VALUE, cuMemcpyHtoD_v2(first + 1, host, 100));
  GIVES(INVALID_VALUE, cuMemcpyDtoH_v2(host, second - 8, 200));
  GIVES(INVALID_VALUE, cuMemsetD32_v2(second, 0, 200));
  GIVES(INVALID_VALUE, cuMemcpyHtoD_v2(second, pinned, 51));
  OK(cuMemFree_v2(first));
  GIVES(INVALID_VALUE, cuMemcpyAsync(second, first, 10, NULL));
  puts("done");
}
