// While kernels are being recorded none is added, and overruns are still named before, during and after.
// expect: kind=overflow access=write region=device object=100 kernel=store_too
// expect: kind=overflow access=write region=device object=200 kernel=store_too
// expect: kind=overflow access=write region=device object=300 kernel=store_too
// expect: kind=use-after-free object=400 kernel=store
// prints: profiled 201
// prints: checker is back: 1
// flags: -lcuda
#include "../../driver/kit.h"

enum { CONCURRENT_KERNEL = 10 };
int stand_in_launches(void), cuptiActivityEnable(int), cuptiActivityDisable(int);

int main(void) {
  start();
  char *before = device_block(100);
  char *during;
  char *after = device_block(300);
  char *freed = device_block(400);
  OK(launch(store_too, NULL, before, 0, 101));
  OK(cuCtxSynchronize());
  int launches = stand_in_launches();
  cuptiActivityEnable(CONCURRENT_KERNEL);
  for (int step = 0; step < 200; step++) {
    OK(cuMemAllocAsync(&during, step == 20 ? 200 : 500, NULL));
    OK(launch(step == 20 ? store_too : store, NULL, during, 0, 201));
    OK(cuMemFreeAsync(during, NULL));
    if (step % 50 == 0) OK(cuStreamSynchronize(NULL));
  }
  OK(cuMemFree_v2(freed));
  OK(launch(store, NULL, freed, 0, 1));
  OK(cuCtxSynchronize());
  printf("profiled %d\n", stand_in_launches() - launches);
  cuptiActivityDisable(CONCURRENT_KERNEL);
  OK(cuCtxSynchronize());
  launches = stand_in_launches();
  OK(launch(store_too, NULL, after, 0, 301));
  OK(cuCtxSynchronize());
  printf("checker is back: %d\n", stand_in_launches() - launches > 1);
}
