// Pinned, managed, pool and pitched blocks have zones too.
// expect: kind=overflow region=pinned object=10 kernel=store
// expect: kind=overflow region=managed object=20 kernel=store
// expect: kind=overflow region=device object=30 kernel=store
// expect: kind=overflow region=device object=1024 kernel=store
// expect: kind=underflow region=managed object=20 offset=-1
// options: --check-launches none
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *pinned, *managed, *pooled, *pitched;
  size_t pitch;
  OK(cuMemAllocHost_v2(&pinned, 10));
  OK(cuMemAllocManaged(&managed, 20, 1));
  OK(cuMemAllocAsync(&pooled, 30, NULL));
  OK(cuMemAllocPitch_v2(&pitched, &pitch, 100, 2, 4));
  OK(launch(store, NULL, pinned, 0, 11));
  OK(launch(store, NULL, managed, -1, 21));
  OK(launch(store, NULL, pooled, 0, 31));
  OK(launch(store, NULL, pitched, 0, 2 * pitch + 1));
  OK(cuStreamSynchronize(NULL));
}
