// The fill comes in the stream's order: after the gate, which it must not wait for, and before the kernel.
// expect: kind=uninitialised region=device object=8 offset=6
// command: hunt
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle stream = new_stream();
  volatile int *flag = gate(stream);
  char *block = pool_block(8, stream); // allocated
  OK(launch(store, stream, block, 0, 6));
  *flag = 1;
  OK(cuStreamSynchronize(stream));
  unsigned long long result;
  OK(cuMemcpyDtoH_v2(&result, block, 8));
  printf("%llx\n", result);
}
