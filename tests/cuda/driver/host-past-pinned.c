// The CPU overruns pinned blocks, by a call and by a store. No kernel is blamed, and nothing said twice.
// expect: kind=overflow call=memset region=pinned object=100
// expect: kind=overflow region=pinned object=200 offset=200 kernel=
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *called, *stored;
  OK(cuMemAllocHost_v2(&called, 100));
  OK(cuMemAllocHost_v2(&stored, 200));
  memset(called, 0, 110);
  stored[200] = 0;
  OK(launch(store, NULL, stored, 0, 200));
  OK(cuMemFreeHost(called) || cuMemFreeHost(stored));
}
