// Launches on tensors soon share their checks. An overrun of a segment still shows, and a block of the program's own
// still has its exact launch.
// expect: kind=overflow access=write region=device object=2097152
// expect: kind=overflow access=write region=device object=100 kernel=store_too
// options: --check-launches none
// prints: checks for 800 launches: under 250
// flags: -lcuda -lc10_cuda -lc10
#include "../../driver/kit.h"
#include "../pool.h"

enum { SEGMENT = 2 << 20 };
void stand_in_run_twins(int refuse_their_launches);
int stand_in_launches(void);

int main(void) {
  stand_in_run_twins(0);
  start();
  char *whole = tensor(SEGMENT), *own = device_block(100);
  Handle kernels[] = {store, store_too, load, store_through};
  char *pointer = tensor(8);
  OK(cuMemcpyHtoD_v2(pointer, &whole, sizeof whole));
  int before = stand_in_launches();
  for (volatile int step = 0; step < 800; step++) {
    char *argument = kernels[step % 4] == store_through ? pointer : whole;
    OK(launch(kernels[step % 4], NULL, argument, SEGMENT - 1, SEGMENT + (step == 700)));
  }
  int checks = stand_in_launches() - before - 800;
  printf("checks for 800 launches: %s\n", checks < 250 ? "under 250" : "more");
  for (volatile int step = 0; step < 100; step++) {
    OK(launch(store, NULL, whole, 0, 1));
    OK(launch(store_too, NULL, own, 99, 100 + (step == 90)));
    OK(launch(load, NULL, own, 0, 1));
  }
  OK(cuCtxSynchronize());
}
