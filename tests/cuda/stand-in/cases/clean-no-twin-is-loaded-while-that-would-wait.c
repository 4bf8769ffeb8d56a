// A twin is loaded neither behind a stream that waits for the host nor beside a capture, but as soon as both have ended.
// expect: clean
// flags: -lcuda
#include <unistd.h>

#include "../../driver/kit.h"

void stand_in_run_twins(int refuse_their_launches);
int stand_in_twins_launched(void);

int main(void) {
  Handle graph;
  unsigned *gate;
  stand_in_run_twins(0);
  start();
  char *block = device_block(100);
  Handle gated = new_stream(), other = new_stream();
  OK(cuMemAllocHost_v2((char **)&gate, sizeof *gate));
  *gate = 0;
  OK(cuStreamWaitValue32_v2(gated, gate, 1, 1));
  OK(launch(store, other, block, 0, 100));
  *gate = 1;
  OK(cuCtxSynchronize());
  OK(cuStreamBeginCapture_v2(gated, 0));
  OK(launch(load, other, block, 0, 100));
  OK(cuStreamEndCapture(gated, &graph));
  GIVES(0, stand_in_twins_launched());
  usleep(100000);
  OK(launch(store, other, block, 0, 100));
  GIVES(getenv("LD_PRELOAD") != NULL, stand_in_twins_launched());
}
