// While a stream waits for the host, no call waits for the device that would not without cutrace.
// expect: clean
// flags: -lcuda
#include "kit.h"

unsigned alarm(unsigned seconds);

int main(void) {
  alarm(30);
  start();
  Handle stream = new_stream(), other = new_stream();
  size_t unused, total;
  char *refused, *pooled = pool_block(1000, other);
  OK(cuStreamSynchronize(other));
  for (int i = 0; i < 130; i++) OK(cuMemFree_v2(device_block(1000)));
  volatile int *flag = gate(stream);
  OK(cuMemGetInfo_v2(&unused, &total));
  GIVES(OUT_OF_MEMORY, cuMemAlloc_v2(&refused, 2 * total));
  OK(cuMemFree_v2(pooled));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuDevicePrimaryCtxRelease_v2(0));
  *flag = 1;
  OK(cuStreamSynchronize(stream));
}
