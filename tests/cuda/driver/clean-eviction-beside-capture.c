// Blocks leave quarantine at a launch on one stream while another is being captured.
// expect: clean
// flags: -lcuda
#include "kit.h"

int main(void) {
  start();
  Handle captured = new_stream(), side = new_stream(), graph;
  char *block = device_block(100);
  for (int i = 0; i < 140; i++) OK(cuMemFreeAsync(pool_block(1000, side), side));
  OK(cuStreamBeginCapture_v2(captured, 0));
  OK(launch(store, captured, block, 0, 100));
  OK(launch(store, side, block, 0, 100));
  OK(cuStreamEndCapture(captured, &graph));
  OK(cuCtxSynchronize());
}
