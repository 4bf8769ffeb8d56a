// Under --guard the line is named at which the CPU leaves a pinned block. Kernels still find zones there.
// expect: kind=overflow access=write region=pinned object=1024 offset=1024 detected=guard-page
// expect: kind=use-after-free access=read region=pinned object=9000 detected=guard-page
// expect: kind=overflow access=read region=pinned object=512 call=memcpy
// expect: kind=overflow access=write region=pinned object=2048 kernel=store
// options: --guard --check-launches none
// prints: done
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  static char host[600];
  volatile char *stored = pinned_block(1024), *freed = pinned_block(9000);
  char *copied = pinned_block(512), *launched = pinned_block(2048);
  stored[1024] = 1;
  OK(cuMemFreeHost((char *)freed));
  (void)freed[100];
  memcpy(host, copied, sizeof host);
  OK(launch(store, NULL, launched, 0, 2049));
  OK(cuMemFreeHost((char *)stored) || cuMemFreeHost(copied) || cuMemFreeHost(launched));
  for (int i = 0; i < 200; i++) OK(cuMemFreeHost(memset(pinned_block(9000), 0, 9000)));
  puts("done");
}
