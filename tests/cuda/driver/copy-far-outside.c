// Copies start so far outside their blocks that they hit nothing. A wild one is only a probe.
// expect: kind=overflow access=write object=40000 offset=160000
// expect: kind=underflow access=read object=3000000 offset=-100000
// prints: done
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  static char host[100];
  char *rows = device_block(40000), *large = device_block(3000000);
  device_block(50);
  for (volatile int row = 0; row < 2; row++) GIVES(row, cuMemcpyHtoD_v2(rows + row * 160000, host, 100));
  GIVES(INVALID_VALUE, cuMemcpyDtoH_v2(host, large - 100000, 100));
  GIVES(INVALID_VALUE, cuMemcpyHtoD_v2((char *)4096, host, 100));
  puts("done");
}
