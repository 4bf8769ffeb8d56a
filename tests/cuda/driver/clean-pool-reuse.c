// Blocks of all sizes pass between streams and through a pool, while stale pointers are given to kernels.
// expect: clean
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle streams[] = {new_stream(), new_stream(), new_stream()};
  char *stale = NULL;
  for (int step = 0; step < 1500; step++) {
    Handle owner = streams[step / 100 % 2], user = streams[(step / 100 + step % 2) % 2];
    size_t size = 1 + step * 7919 % 6000;
    char *block;
    OK(cuMemAllocAsync(&block, size, owner));
    follow(user, owner);
    OK(cuMemsetD8Async(block, 0, size, user));
    OK(launch(store, user, block, size - 1, size));
    OK(launch(store, streams[2], stale, 0, 0));
    follow(owner, user);
    OK(cuMemFreeAsync(block, owner));
    stale = block;
    if (step % 100 == 99) OK(cuStreamSynchronize(owner));
  }
  OK(cuCtxSynchronize());
}
