// Under --guard the load faults. The waiting call fails although the driver's succeeded, and the fault is no finding.
// expect: kind=use-after-free access=read region=device object=100 kernel=load
// options: --guard
// prints: dumps left: 0
// flags: -lcuda
#include <glob.h>

#include "../../driver/kit.h"

void stand_in_run_twins(int refuse_their_launches);

int main(void) {
  glob_t dumps = {0};
  stand_in_run_twins(0);
  start();
  char *block = device_block(100); // allocated
  OK(cuMemFree_v2(block)); // freed
  OK(launch(load, NULL, block, 0, 1)); // here
  GIVES(ILLEGAL_ADDRESS, cuCtxSynchronize());
  glob("traces/*dump", 0, NULL, &dumps);
  printf("dumps left: %zu\n", dumps.gl_pathc);
}
