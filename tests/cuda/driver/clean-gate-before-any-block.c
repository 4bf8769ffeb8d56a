// The first call that cutrace sees is a gate, after which it cannot load a module.
// expect: clean
// flags: -lcuda
#include "kit.h"

unsigned alarm(unsigned seconds);

int main(void) {
  static int flag[1024] __attribute__((aligned(4096)));
  alarm(30);
  start();
  Handle stream = new_stream();
  OK(cuMemHostRegister_v2(flag, sizeof flag, 2));
  OK(cuStreamWaitValue32_v2(stream, flag, 1, 0));
  char *block = device_block(100);
  *(volatile int *)flag = 1;
  OK(launch(store, stream, block, 0, 100));
  OK(cuStreamSynchronize(stream));
}
