// The arguments come as one buffer, and the program exits without waiting.
// expect: kind=overflow access=write region=device object=100 kernel=store
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  long arguments[] = {(long)device_block(100), 0, 101};
  size_t size = sizeof arguments;
  void *packed[] = {(void *)1, arguments, (void *)2, &size, NULL};
  OK(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, packed)); // here
}
