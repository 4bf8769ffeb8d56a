// --on-error clamp cuts a copy to its smaller side.
// expect: kind=overflow access=read region=device object=100
// expect: kind=overflow access=write region=heap object=50
// options: --on-error clamp
// prints: last 1
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *device = device_block(100), *host = calloc(1, 50);
  OK(launch(store, NULL, device, 0, 100));
  OK(cuMemcpyDtoH_v2(host, device, 400)); // here
  printf("last %d\n", host[49]);
}
