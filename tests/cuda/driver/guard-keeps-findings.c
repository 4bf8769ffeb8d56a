// Under --guard, calls and stores that the default explains are explained as well.
// expect: kind=use-after-free access=read call=cuMemcpyAsync object=512
// expect: kind=double-free object=512
// expect: kind=overflow access=write call=cuMemcpyAsync object=1024 offset=1024
// expect: kind=underflow access=write object=2097152 kernel=store
// expect: kind=overflow access=write object=1000 kernel=store
// expect: kind=overflow access=write object=900 kernel=store
// options: --guard --check-launches none
// prints: done
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  char *freed = device_block(512), *exact = device_block(1024), *large = device_block(2 << 20);
  char *first = device_block(1000);
  char *second = device_block(900);
  OK(cuMemFree_v2(freed));
  GIVES(INVALID_VALUE, cuMemcpyAsync(exact, freed, 10, NULL));
  GIVES(INVALID_VALUE, cuMemFree_v2(freed));
  GIVES(INVALID_VALUE, cuMemcpyAsync(exact + 1024, large, 10, NULL));
  OK(launch(store, NULL, large, -1, 0));
  OK(launch(store, NULL, first, 0, 1001));
  OK(launch(store, NULL, second, 0, 901));
  OK(cuCtxSynchronize());
  puts("done");
}
