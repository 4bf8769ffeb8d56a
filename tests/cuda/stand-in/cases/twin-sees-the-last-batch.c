// A new shape is checked after a long run, of which only a sample is. The damaged zone is no second finding.
// expect: kind=overflow access=read region=device object=100 offset=100 kernel=load
// expect: kind=overflow access=write region=device object=100 offset=100 size=1 kernel=store
// prints: sampled: 1
// flags: -lcuda
#include "../../driver/kit.h"

void stand_in_run_twins(int refuse_their_launches);
int stand_in_twins_launched(void);

int main(void) {
  stand_in_run_twins(0);
  start();
  char *full = device_block(200);
  char *rest = device_block(100); // allocated
  for (int step = 0; step < 5000; step++) OK(launch(load, NULL, full, 0, 200));
  printf("sampled: %d\n", stand_in_twins_launched() > 4 && stand_in_twins_launched() < 500);
  for (int step = 0; step < 2; step++) OK(launch(step ? store : load, NULL, rest, 0, 200)); // here
  OK(cuCtxSynchronize());
}
